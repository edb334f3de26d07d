//! The settings of a text index, which its parameters hold as text.

use std::collections::BTreeMap;

use frostem::Algorithm;
use pilum_core::{Error, Result};

use self::parameter::*;

/// The names of the parameters.
#[expect(missing_docs, reason = "each is the name of a field of `Settings`")]
pub mod parameter {
    pub const BASE_TOKENIZER: &str = "base_tokenizer";
    pub const LANGUAGE: &str = "language";
    pub const LOWER_CASE: &str = "lower_case";
    pub const STEM: &str = "stem";
    pub const REMOVE_STOP_WORDS: &str = "remove_stop_words";
    pub const CUSTOM_STOP_WORDS: &str = "custom_stop_words";
    pub const ASCII_FOLDING: &str = "ascii_folding";
    pub const MAX_TOKEN_LENGTH: &str = "max_token_length";
    pub const WITH_POSITION: &str = "with_position";
    pub(super) const ANALYZER_VERSION: &str = "analyzer_version";
}

/// Any change in the terms that some text gives needs a new version. An index of another version is passed over.
const VERSION: &str = "1";
const DEFAULT_MAX_TOKEN_LENGTH: usize = 40;
const NO_LIMIT: &str = "none";

/// A language's name, the code of its stop words, and its stemmer.
pub(super) type Language = (&'static str, &'static str, Algorithm);

const LANGUAGES: [Language; 18] = [
    ("English", "en", Algorithm::English),
    ("Arabic", "ar", Algorithm::Arabic),
    ("Danish", "da", Algorithm::Danish),
    ("Dutch", "nl", Algorithm::Dutch),
    ("Finnish", "fi", Algorithm::Finnish),
    ("French", "fr", Algorithm::French),
    ("German", "de", Algorithm::German),
    ("Greek", "el", Algorithm::Greek),
    ("Hungarian", "hu", Algorithm::Hungarian),
    ("Italian", "it", Algorithm::Italian),
    ("Norwegian", "no", Algorithm::Norwegian),
    ("Portuguese", "pt", Algorithm::Portuguese),
    ("Romanian", "ro", Algorithm::Romanian),
    ("Russian", "ru", Algorithm::Russian),
    ("Spanish", "es", Algorithm::Spanish),
    ("Swedish", "sv", Algorithm::Swedish),
    ("Tamil", "ta", Algorithm::Tamil),
    ("Turkish", "tr", Algorithm::Turkish),
];

/// Where text is cut into tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tokenizer {
    /// At whatever is not a letter, a mark or a digit.
    Simple,
    Whitespace,
    /// Nowhere.
    Raw,
}

const TOKENIZERS: [(&str, Tokenizer); 3] =
    [("simple", Tokenizer::Simple), ("whitespace", Tokenizer::Whitespace), ("raw", Tokenizer::Raw)];

/// How an index turns text into terms, and what it keeps of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub(super) base_tokenizer: (&'static str, Tokenizer),
    pub(super) language: Language,
    pub(super) lower_case: bool,
    pub(super) stem: bool,
    pub(super) remove_stop_words: bool,
    pub(super) custom_stop_words: Option<Vec<String>>,
    pub(super) ascii_folding: bool,
    /// A token of this many characters, or more, is left out.
    pub(super) max_token_length: Option<usize>,
    /// Whether it keeps where in a row each term is, as phrases need.
    pub with_position: bool,
}

impl Settings {
    /// Those that `parameters` give, and the defaults for the others.
    pub fn of(parameters: &BTreeMap<String, String>) -> Result<Self> {
        let given = |name: &str| parameters.get(name).map(String::as_str);
        let flag = |name: &str, default: bool| match given(name) {
            Some(text) => text.to_lowercase().parse().map_err(|_| wrong(name, "true or false", text)),
            None => Ok(default),
        };
        let stop_words = given(CUSTOM_STOP_WORDS)
            .map(|text| serde_json::from_str(text).map_err(|_| wrong(CUSTOM_STOP_WORDS, "a list of words", text)));

        let settings = Self {
            base_tokenizer: one_of(BASE_TOKENIZER, &TOKENIZERS, |each| each.0, given(BASE_TOKENIZER))?,
            language: one_of(LANGUAGE, &LANGUAGES, |each| each.0, given(LANGUAGE))?,
            lower_case: flag(LOWER_CASE, true)?,
            stem: flag(STEM, true)?,
            remove_stop_words: flag(REMOVE_STOP_WORDS, true)?,
            custom_stop_words: stop_words.transpose()?,
            ascii_folding: flag(ASCII_FOLDING, true)?,
            max_token_length: given(MAX_TOKEN_LENGTH).map_or(Ok(Some(DEFAULT_MAX_TOKEN_LENGTH)), token_length)?,
            with_position: flag(WITH_POSITION, false)?,
        };
        if let Some(other) = given(ANALYZER_VERSION).filter(|&version| version != VERSION) {
            return Err(wrong(ANALYZER_VERSION, VERSION, other));
        }
        let known = settings.to_parameters();
        match parameters.keys().find(|name| !known.contains_key(*name)) {
            Some(unknown) => Err(Error::invalid(format!("INVERTED takes no {unknown}"))),
            None => Ok(settings),
        }
    }

    /// Every setting, so that a later default changes no stored index.
    pub fn to_parameters(&self) -> BTreeMap<String, String> {
        let each = [
            (ANALYZER_VERSION, VERSION.into()),
            (BASE_TOKENIZER, self.base_tokenizer.0.into()),
            (LANGUAGE, self.language.0.into()),
            (LOWER_CASE, self.lower_case.to_string()),
            (STEM, self.stem.to_string()),
            (REMOVE_STOP_WORDS, self.remove_stop_words.to_string()),
            (ASCII_FOLDING, self.ascii_folding.to_string()),
            (MAX_TOKEN_LENGTH, self.max_token_length.map_or(NO_LIMIT.into(), |characters| characters.to_string())),
            (WITH_POSITION, self.with_position.to_string()),
        ];
        let stop_words =
            self.custom_stop_words.clone().map(|words| (CUSTOM_STOP_WORDS, serde_json::Value::from(words).to_string()));
        each.into_iter().chain(stop_words).map(|(name, value)| (name.into(), value)).collect()
    }

    /// Whether it cuts text as [`contains_tokens`](super::contains_tokens) does, so that a token decides its term.
    pub(in crate::text) fn has_filter_tokens(&self) -> bool {
        self.base_tokenizer.1 == Tokenizer::Simple && self.lower_case
    }

    /// Whether no two tokens in lower case give one term.
    pub(in crate::text) fn keeps_tokens_apart(&self) -> bool {
        !self.stem && !self.ascii_folding
    }
}

fn wrong(name: &str, wanted: &str, given: &str) -> Error {
    Error::invalid(format!("{name} must be {wanted}, not {given:.80}"))
}

/// The choice with the `given` name in any letter case, or else the first.
fn one_of<T: Copy>(name: &str, choices: &[T], name_of: fn(&T) -> &str, given: Option<&str>) -> Result<T> {
    let found = choices.iter().find(|choice| given.is_none_or(|given| name_of(choice).eq_ignore_ascii_case(given)));
    found.copied().ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(name_of)).join(", ");
        wrong(name, &format!("one of {names}"), given.unwrap_or_default())
    })
}

fn token_length(text: &str) -> Result<Option<usize>> {
    match text.parse() {
        _ if text.eq_ignore_ascii_case(NO_LIMIT) => Ok(None),
        Ok(characters @ 2..) => Ok(Some(characters)),
        _ => Err(wrong(MAX_TOKEN_LENGTH, "at least 2, or none", text)),
    }
}
