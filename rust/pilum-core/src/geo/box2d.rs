use std::fmt;

use arrow::buffer::BooleanBuffer;

use super::Boxes;
use crate::{Error, Result};

/// The names of a box's leaves, in the order that arrays of four use here.
pub const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// A rectangle with closed edges that are parallel to the axes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Box2D {
    /// The left edge.
    pub xmin: f64,
    /// The lower edge.
    pub ymin: f64,
    /// The right edge.
    pub xmax: f64,
    /// The upper edge.
    pub ymax: f64,
}

impl Box2D {
    /// The box with these edges. It is an error if it is inverted.
    pub fn new(xmin: f64, ymin: f64, xmax: f64, ymax: f64) -> Result<Self> {
        let new = Self { xmin, ymin, xmax, ymax };
        if new.is_inverted() {
            let axis = if xmin > xmax { 'x' } else { 'y' };
            let order = "the order is xmin, ymin, xmax, ymax, and a window across the antimeridian is two boxes";
            return Err(Error::invalid(format!("the box {new} is inverted: {axis}min is above {axis}max; {order}")));
        }
        Ok(new)
    }

    /// Whether a minimum is above its maximum.
    #[doc(hidden)]
    pub fn is_inverted(&self) -> bool {
        self.xmin > self.xmax || self.ymin > self.ymax
    }

    /// Whether the two have a point in common. It is false if a coordinate is NaN.
    #[inline]
    pub fn intersects(&self, other: &Self) -> bool {
        (self.xmax >= other.xmin) & (self.xmin <= other.xmax) & (self.ymax >= other.ymin) & (self.ymin <= other.ymax)
    }

    /// Whether every point of `other` is in this box. It is false if a coordinate is NaN.
    #[inline]
    pub fn contains(&self, other: &Self) -> bool {
        (self.xmin <= other.xmin) & (self.xmax >= other.xmax) & (self.ymin <= other.ymin) & (self.ymax >= other.ymax)
    }

    /// The smallest box that contains both. A NaN coordinate is passed over.
    #[inline]
    #[doc(hidden)]
    pub fn union(&self, other: &Self) -> Self {
        let (xmin, ymin) = (self.xmin.min(other.xmin), self.ymin.min(other.ymin));
        Self { xmin, ymin, xmax: self.xmax.max(other.xmax), ymax: self.ymax.max(other.ymax) }
    }
}

/// From `xmin`, `ymin`, `xmax` and `ymax`, unchecked.
impl From<[f64; 4]> for Box2D {
    #[inline]
    fn from([xmin, ymin, xmax, ymax]: [f64; 4]) -> Self {
        Self { xmin, ymin, xmax, ymax }
    }
}

impl From<Box2D> for [f64; 4] {
    fn from(edges: Box2D) -> Self {
        [edges.xmin, edges.ymin, edges.xmax, edges.ymax]
    }
}

impl fmt::Display for Box2D {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {}, {})", self.xmin, self.ymin, self.xmax, self.ymax)
    }
}

/// How a stored box must lie to a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    /// They have a point in common.
    Intersects,
    /// The box contains the window.
    Contains,
    /// The window contains the box.
    Within,
}

impl Relation {
    /// Whether it holds.
    #[inline]
    pub fn holds(self, stored: &Box2D, window: &Box2D) -> bool {
        match self {
            Self::Intersects => stored.intersects(window),
            Self::Contains => stored.contains(window),
            Self::Within => window.contains(stored),
        }
    }

    /// The relation with its two sides exchanged.
    pub fn converse(self) -> Self {
        match self {
            Self::Intersects => Self::Intersects,
            Self::Contains => Self::Within,
            Self::Within => Self::Contains,
        }
    }

    /// The four inequalities that define it: for each corner of the stored box, the least and the most that it may be.
    pub fn limits(self, window: &Box2D) -> [(f64, f64); 4] {
        let (at_least, at_most) = (|edge| (edge, f64::INFINITY), |edge| (f64::NEG_INFINITY, edge));
        let Box2D { xmin, ymin, xmax, ymax } = *window;
        match self {
            Self::Intersects => [at_most(xmax), at_most(ymax), at_least(xmin), at_least(ymin)],
            Self::Contains => [at_most(xmin), at_most(ymin), at_least(xmax), at_least(ymax)],
            Self::Within => [at_least(xmin), at_least(ymin), at_most(xmax), at_most(ymax)],
        }
    }
}

/// The boxes for which a condition is true.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BoxPredicate {
    /// How a box must lie to the window.
    pub relation: Relation,
    /// The window.
    pub window: Box2D,
    /// Whether the boxes that pass are instead those for which the relation does not hold.
    pub negated: bool,
    /// Whether a null passes.
    pub null: bool,
}

impl BoxPredicate {
    /// Whether only boxes that stand in the relation pass. Such a box meets the window, unless it is inverted.
    pub fn is_positive(&self) -> bool {
        !self.negated && !self.null
    }

    /// Which of `boxes` pass.
    pub fn evaluate(&self, boxes: &Boxes) -> BooleanBuffer {
        let found = BooleanBuffer::collect_bool(boxes.len(), |row| {
            self.relation.holds(&boxes.value(row), &self.window) != self.negated
        });
        match boxes.nulls() {
            None => found,
            Some(valid) if self.null => &found | &!valid.inner(),
            Some(valid) => &found & valid.inner(),
        }
    }
}
