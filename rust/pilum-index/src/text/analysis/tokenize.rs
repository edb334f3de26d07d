//! Cuts text into tokens.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup, Script};

use super::settings::Tokenizer;

/// What a character is to the simple tokenizer.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Separator,
    Word,
    /// Of Chinese, Japanese or Korean, where spaces do not mark words.
    Paired,
}

/// Calls `visit` with each token of `text`.
pub(super) fn for_each_token(tokenizer: Tokenizer, text: &str, mut visit: impl FnMut(&str)) {
    let is_ascii = text.is_ascii();
    // An accent may be typed as a part of its letter or after it.
    let text = if is_ascii { Cow::Borrowed(text) } else { ComposingNormalizerBorrowed::new_nfc().normalize(text) };
    match tokenizer {
        Tokenizer::Simple if is_ascii => ascii_words(&text, visit),
        Tokenizer::Simple => words(&text, visit),
        Tokenizer::Whitespace => text.split_whitespace().for_each(visit),
        Tokenizer::Raw if text.is_empty() => {}
        Tokenizer::Raw => visit(&text),
    }
}

fn ascii_words(text: &str, mut visit: impl FnMut(&str)) {
    let mut start = 0;
    for word in text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
        if !word.is_empty() {
            visit(&text[start..start + word.len()]);
        }
        start += word.len() + 1;
    }
}

fn words(mut text: &str, mut visit: impl FnMut(&str)) {
    while let Some(first) = text.chars().next() {
        let class = class_of(first);
        let continues = |next: char| class_of(next) == class || class == Class::Word && is_mark(next);
        let (run, rest) = text.split_at(text.find(|next| !continues(next)).unwrap_or(text.len()));
        match class {
            Class::Separator => {}
            Class::Word => visit(run),
            Class::Paired => pairs(run, &mut visit),
        }
        text = rest;
    }
}

/// Each two neighbouring characters of `run`, or its only one.
fn pairs(run: &str, mut visit: impl FnMut(&str)) {
    let starts = || run.char_indices().map(|(start, _)| start);
    if starts().nth(1).is_none() {
        return visit(run);
    }
    starts().zip(starts().chain([run.len()]).skip(2)).for_each(|(start, end)| visit(&run[start..end]));
}

fn class_of(character: char) -> Class {
    const LONG_VOWELS: [char; 2] = ['ー', 'ｰ'];
    if !character.is_alphanumeric() {
        Class::Separator
    } else if character.is_ascii() {
        Class::Word
    } else if [Script::Han, Script::Hiragana, Script::Katakana, Script::Hangul].contains(&script_of(character))
        || LONG_VOWELS.contains(&character)
    {
        Class::Paired
    } else {
        Class::Word
    }
}

fn script_of(character: char) -> Script {
    CodePointMapData::<Script>::new().get(character)
}

fn is_mark(character: char) -> bool {
    GeneralCategoryGroup::Mark.contains(CodePointMapData::<GeneralCategory>::new().get(character))
}

/// `token` in lower case. Each character is lowered alone, so that a final sigma is like any other.
pub(super) fn lower_case(token: &str) -> Cow<'_, str> {
    if token.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return token.into();
    }
    token.chars().flat_map(char::to_lowercase).map(|letter| if letter == 'ς' { 'σ' } else { letter }).collect()
}

/// `token` with ASCII for its Latin letters and its wide digits. Other scripts stay as they are.
pub(super) fn fold_to_ascii(token: Cow<'_, str>) -> Cow<'_, str> {
    if token.is_ascii() {
        return token;
    }
    let mut folded = String::with_capacity(token.len());
    for character in token.chars() {
        let is_latin = script_of(character) == Script::Latin || ('０'..='９').contains(&character);
        match deunicode::deunicode_char(character).filter(|ascii| is_latin && !ascii.is_empty()) {
            Some(ascii) => folded.push_str(ascii),
            None if is_mark(character) && folded.ends_with(|last: char| last.is_ascii_alphabetic()) => {}
            None => folded.push(character),
        }
    }
    folded.into()
}
