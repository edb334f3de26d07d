use arrow::buffer::BooleanBuffer;

/// A bit for each of `words`, set if it `passes`.
///
/// Arrow's `collect_bool` shifts each bit into place. Here the verdicts are bytes, which one product packs eight at a time.
#[inline]
pub fn mask_of(words: &[u64], passes: impl Fn(u64) -> bool) -> BooleanBuffer {
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let pack = |eight: &[u64; 8]| {
        let verdicts = u64::from_le_bytes(eight.map(|word| u8::from(passes(word))));
        (verdicts.wrapping_mul(GATHER) >> 56) as u8
    };
    let (eights, rest) = words.as_chunks();
    let mut bytes = Vec::with_capacity(eights.len() + 1);
    bytes.extend(eights.iter().map(pack));
    bytes.push(rest.iter().rfold(0, |byte, &word| byte << 1 | u8::from(passes(word))));
    BooleanBuffer::new(bytes.into(), 0, words.len())
}
