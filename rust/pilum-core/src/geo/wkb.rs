//! The box of a geometry in well-known binary, ISO or extended.
//!
//! One pass over the bytes, with no recursion and no allocation, so no count or nesting in them can exhaust anything.

use super::Box2D;

const EXTENDED_Z: u32 = 1 << 31;
const EXTENDED_M: u32 = 1 << 30;
const EXTENDED_SRID: u32 = 1 << 29;

type Parsed<T> = Result<T, &'static str>;

/// What one geometry is.
pub(super) struct Measured {
    /// Its ISO code: 1 to 17, and 1,000 more with Z, 2,000 with M, or 3,000 with both.
    pub code: u32,
    /// The box around its vertices, passing over NaN; `None` if it is empty.
    pub bounds: Option<Box2D>,
    /// Its lowest and highest Z; NaN if it has none.
    pub heights: [f64; 2],
    /// Whether, in the plane, an outer ring runs clockwise or a hole the other way.
    pub misoriented: bool,
}

struct Cursor<'a> {
    rest: &'a [u8],
    big_endian: bool,
    bounds: Box2D,
    heights: [f64; 2],
    misoriented: bool,
}

pub(super) fn measure(bytes: &[u8]) -> Parsed<Measured> {
    let mut cursor = Cursor {
        rest: bytes,
        big_endian: false,
        bounds: [f64::NAN; 4].into(),
        heights: [f64::NAN; 2],
        misoriented: false,
    };
    let (code, mut pending) = cursor.geometry()?;
    // The parts of a collection follow it, each with a header of its own, so a count of them is all the state needed.
    while pending > 0 {
        let (_, parts) = cursor.geometry()?;
        pending = (pending - 1).saturating_add(parts);
    }
    if !cursor.rest.is_empty() {
        return Err("bytes follow the geometry");
    }
    Ok(Measured {
        code,
        heights: cursor.heights,
        misoriented: cursor.misoriented,
        bounds: Some(cursor.bounds).filter(|bounds| !bounds.xmin.is_nan() && !bounds.ymin.is_nan()),
    })
}

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> Parsed<&'a [u8]> {
        self.rest.split_off(..len).ok_or("it ends too early")
    }

    fn number(&mut self) -> Parsed<u32> {
        let bytes = self.take(4)?.try_into().unwrap_or_default();
        Ok(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    /// Passes one header, and its vertices if it is no collection. Returns its code, and how many parts follow.
    fn geometry(&mut self) -> Parsed<(u32, u64)> {
        self.big_endian = match self.take(1)? {
            [0] => true,
            [1] => false,
            _ => return Err("its first byte is no byte order"),
        };
        let flagged = self.number()?;
        if flagged & EXTENDED_SRID != 0 {
            self.take(4)?;
        }
        let code = flagged & !(EXTENDED_Z | EXTENDED_M | EXTENDED_SRID);
        let extras = (code / 1000) | u32::from(flagged & EXTENDED_Z != 0) | u32::from(flagged & EXTENDED_M != 0) << 1;
        let mut parts = 0;
        match code % 1000 {
            _ if extras > 3 => return Err("it has an unknown geometry type"),
            1 => _ = self.vertices(1, extras)?,
            2 => _ = self.line(extras)?,
            // A polygon, or a triangle.
            3 | 17 => {
                for ring in 0..self.number()? {
                    let area = self.line(extras)?;
                    self.misoriented |= if ring == 0 { area < 0.0 } else { area > 0.0 };
                }
            }
            // The collections, a polyhedral surface, or a TIN.
            4..=7 | 15 | 16 => parts = self.number()?.into(),
            8..=14 => return Err("it is curved, which GeoParquet does not allow; make it linear first"),
            _ => return Err("it has an unknown geometry type"),
        }
        Ok((code % 1000 + 1000 * extras, parts))
    }

    fn line(&mut self, extras: u32) -> Parsed<f64> {
        self.number().and_then(|count| self.vertices(count as usize, extras))
    }

    /// `extras` is 1 with Z, 2 with M, or 3 with both. Returns twice the area that they go around counterclockwise.
    fn vertices(&mut self, count: usize, extras: u32) -> Parsed<f64> {
        let dimensions = 2 + extras.count_ones() as usize;
        let read = if self.big_endian { f64::from_be_bytes } else { f64::from_le_bytes };
        let (coordinates, _) = self.take(count.saturating_mul(8 * dimensions))?.as_chunks::<8>();

        let mut first = None;
        let mut previous = (0.0, 0.0);
        let mut area = 0.0;
        for vertex in coordinates.chunks_exact(dimensions) {
            let (x, y) = (read(vertex[0]), read(vertex[1]));
            self.bounds = self.bounds.union(&[x, y, x, y].into());
            // The area is measured from the first vertex, so that a small ring far from the origin loses no precision.
            let (first_x, first_y) = *first.get_or_insert((x, y));
            area += previous.0 * (y - first_y) - previous.1 * (x - first_x);
            previous = (x - first_x, y - first_y);
            if extras & 1 == 1 {
                self.heights = [self.heights[0].min(read(vertex[2])), self.heights[1].max(read(vertex[2]))];
            }
        }
        Ok(area)
    }
}
