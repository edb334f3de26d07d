//! Sums the scores of a stretch of rows.

const WORD_BITS: usize = u64::BITS as usize;

/// Its rows count from the start of the stretch.
pub(super) struct Tally {
    sums: Box<[f64; Self::ROWS as usize]>,
    /// A bit for each row that has been scored, since a score may be zero.
    scored: [u64; Self::ROWS as usize / WORD_BITS],
}

impl Default for Tally {
    fn default() -> Self {
        Self { sums: Box::new([0.0; _]), scored: [0; _] }
    }
}

impl Tally {
    /// The most in a stretch: its sums stay in the first cache.
    pub const ROWS: u32 = 2048;

    #[inline]
    pub fn add(&mut self, row: u32, score: f64) {
        let row = row as usize;
        self.sums[row] += score;
        self.scored[row / WORD_BITS] |= 1 << (row % WORD_BITS);
    }

    /// Gives `visit` each scored row of a stretch of `len`, in order, with its sum. The tally is then empty.
    #[inline]
    pub fn drain(&mut self, len: usize, mut visit: impl FnMut(u32, f64)) {
        for (index, word) in self.scored[..len.div_ceil(WORD_BITS)].iter_mut().enumerate() {
            while *word != 0 {
                let row = index * WORD_BITS + word.trailing_zeros() as usize;
                visit(row as u32, std::mem::take(&mut self.sums[row]));
                *word &= *word - 1;
            }
        }
    }
}
