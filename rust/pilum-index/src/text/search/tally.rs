//! Sums the scores of a stretch of rows.

const WORD_BITS: usize = u64::BITS as usize;
const WORDS: usize = Tally::ROWS as usize / WORD_BITS;

/// Its rows count from the start of the stretch.
pub(super) struct Tally {
    sums: Box<[f64; Self::ROWS as usize]>,
    /// A bit for each row that has been scored, since a score may be zero.
    scored: [u64; WORDS],
    /// A bit for each row that may be returned.
    allowed: [u64; WORDS],
}

impl Default for Tally {
    fn default() -> Self {
        Self { sums: Box::new([0.0; _]), scored: [0; _], allowed: [0; _] }
    }
}

impl Tally {
    /// The most in a stretch: its sums stay in the first cache.
    pub const ROWS: u32 = 2048;

    /// Starts a stretch, whose allowed rows `mark` sets the bits of.
    pub fn start<T>(&mut self, mark: impl FnOnce(&mut [u64]) -> T) -> T {
        mark(&mut self.allowed)
    }

    #[inline]
    pub fn allows(&self, row: u32) -> bool {
        self.allowed.get(row as usize / WORD_BITS).is_some_and(|word| word >> (row as usize % WORD_BITS) & 1 == 1)
    }

    /// The first allowed row from `row` on, or else a row past the stretch.
    #[inline]
    pub fn allowed_from(&self, mut row: u32) -> u32 {
        while let Some(word) = self.allowed.get(row as usize / WORD_BITS) {
            match word >> (row % u64::BITS) {
                0 => row = (row + 1).next_multiple_of(u64::BITS),
                rest => return row + rest.trailing_zeros(),
            }
        }
        row
    }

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
