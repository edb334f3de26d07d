/// A bitmap that tells with one load that a word is in none of many ranges. Each bit stands for a power of two of words.
#[derive(Debug)]
pub struct Sieve {
    least: u64,
    shift: u32,
    bits: Vec<u64>,
}

impl Sieve {
    /// A sieve of at most about `most_bits` bits for `ranges`, each a first and a last word.
    pub fn new(ranges: impl Iterator<Item = (u64, u64)> + Clone, most_bits: u64) -> Self {
        let least = ranges.clone().map(|range| range.0).min().unwrap_or(0);
        let span = ranges.clone().map(|range| range.1 - least).max().unwrap_or(0);
        let shift = (span / most_bits.max(64)).checked_ilog2().map_or(0, |log| log + 1);
        let mut bits = vec![0u64; (span >> shift) as usize / 64 + 1];
        for bit in ranges.flat_map(|(first, last)| (first - least) >> shift..=(last - least) >> shift) {
            bits[bit as usize / 64] |= 1 << (bit % 64);
        }
        Self { least, shift, bits }
    }

    /// Whether it passes only the words of its ranges.
    pub fn is_exact(&self) -> bool {
        self.shift == 0
    }

    /// Whether `word` may be in a range.
    #[inline]
    pub fn passes(&self, word: u64) -> bool {
        let bit = word.wrapping_sub(self.least) >> self.shift;
        self.bits.get((bit / 64) as usize).is_some_and(|bits| bits >> (bit % 64) & 1 != 0)
    }
}
