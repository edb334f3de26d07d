//! From text to terms. Text is cut into *tokens*, and an [`Analyzer`] makes each of those a *term* or leaves it out.

mod settings;
mod tokenize;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use frostem::{Algorithm, Stemmer};
use pilum_core::Result;
use pilum_core::types::{Lists, item_type};

use self::settings::Tokenizer;
pub use self::settings::{Settings, parameter};
use self::tokenize::{fold_to_ascii, for_each_token, lower_case};

/// Turns text into the terms of one index.
#[derive(Debug)]
pub struct Analyzer {
    settings: Settings,
    stop_words: HashSet<String>,
}

impl Analyzer {
    /// The analyzer with these settings.
    pub fn new(settings: Settings) -> Self {
        let listed = match &settings.custom_stop_words {
            _ if !settings.remove_stop_words => Vec::new(),
            Some(words) => words.iter().map(String::as_str).collect(),
            None => stop_words::lookup(settings.language.1).unwrap_or_default().into(),
        };
        let mut stop_words = HashSet::new();
        for word in listed {
            for_each_token(Tokenizer::Raw, word, |word| {
                stop_words.insert(if settings.lower_case { lower_case(word).into() } else { word.into() });
            });
        }
        Self { settings, stop_words }
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Calls `visit` with each term of `text`, after its position. The tokens that are left out have positions too.
    pub fn for_each_term(&self, text: &str, mut visit: impl FnMut(u32, &str)) {
        let mut position = 0u32;
        self.for_each_token(text, |token| {
            self.term(token).iter().for_each(|term| visit(position, term));
            position = position.saturating_add(1);
        });
    }

    pub(super) fn for_each_token(&self, text: &str, visit: impl FnMut(&str)) {
        for_each_token(self.settings.base_tokenizer.1, text, visit);
    }

    /// The term of `token`, unless it is left out.
    pub(super) fn term<'a>(&self, token: &'a str) -> Option<Cow<'a, str>> {
        let settings = &self.settings;
        let mut term = if settings.lower_case { lower_case(token) } else { token.into() };
        if settings.max_token_length.is_some_and(|most| term.len() >= most && term.chars().count() >= most)
            || self.stop_words.contains(&*term)
        {
            return None;
        }

        let algorithm = settings.language.2;
        // The English stemmer takes no accented letter for a vowel. The others need their accents.
        if settings.ascii_folding && algorithm == Algorithm::English {
            term = fold_to_ascii(term);
        }
        if settings.stem {
            term = Stemmer::new(algorithm).stem(&term).into_owned().into();
        }
        Some(if settings.ascii_folding { fold_to_ascii(term) } else { term })
    }
}

/// Whether values of this plain type are text: strings, or lists of them.
pub fn is_text(data_type: &DataType) -> bool {
    item_type(data_type).unwrap_or(data_type).is_string()
}

/// A column of text.
pub(super) struct Texts {
    strings: ArrayRef,
    lists: Option<Lists>,
}

impl Texts {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let lists = item_type(array.data_type()).map(|_| Lists::of(array)).transpose()?;
        let strings = lists.as_ref().map_or(array, |lists| &lists.items);
        Ok(Self { strings: arrow::compute::cast(strings, &DataType::LargeUtf8)?, lists })
    }

    /// The strings of `row`, if it is not null.
    pub fn row(&self, row: usize) -> Option<impl Iterator<Item = &str>> {
        let (items, nulls) = match &self.lists {
            Some(lists) => (lists.span(row), lists.nulls.as_ref()),
            None => (row..row + 1, self.strings.nulls()),
        };
        let strings = self.strings.as_string::<i64>();
        let present = items.filter(|&item| strings.is_valid(item)).map(|item| strings.value(item));
        nulls.is_none_or(|nulls| nulls.is_valid(row)).then_some(present)
    }
}

/// The tokens of `text` as [`contains_tokens`] sees them, in order and each once.
pub fn tokens_of(text: &str) -> Vec<String> {
    let mut tokens = BTreeSet::new();
    for_each_token(Tokenizer::Simple, text, |token| _ = tokens.insert(lower_case(token).into_owned()));
    tokens.into_iter().collect()
}

/// Whether each of `texts` has all of `tokens`, which are from [`tokens_of`]. No index has a say in this.
pub fn contains_tokens(texts: &ArrayRef, tokens: &[String]) -> Result<BooleanArray> {
    let (rows, texts) = (texts.len(), Texts::of(texts)?);
    // For each token, the last row that had it.
    let mut seen_in = vec![usize::MAX; tokens.len()];
    let has_all = |row| {
        let mut missing = tokens.len();
        for text in texts.row(row)? {
            for_each_token(Tokenizer::Simple, text, |token| {
                let token = lower_case(token);
                if let Ok(found) = tokens.binary_search_by(|wanted| wanted.as_str().cmp(&token)) {
                    missing -= usize::from(std::mem::replace(&mut seen_in[found], row) != row);
                }
            });
        }
        Some(missing == 0)
    };
    Ok((0..rows).map(has_all).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(parameters: &[(&str, &str)], text: &str) -> String {
        let parameters = parameters.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut terms = Vec::new();
        Analyzer::new(Settings::of(&parameters).unwrap())
            .for_each_term(text, |at, term| terms.push(format!("{at}:{term}")));
        terms.join(" ")
    }

    /// Stored indexes hold these terms. If one changes, so must the analyzer's version.
    #[test]
    fn text_gives_the_terms_of_the_first_version() {
        assert_eq!(terms(&[], "The Running dogs' RÉSUMÉ, re\u{301}sume\u{301}!"), "1:run 2:dog 3:resum 4:resum");
        assert_eq!(
            terms(&[], "東京の図書館 x線 コーヒー"),
            "0:東京 1:京の 2:の図 3:図書 4:書館 5:x 6:線 7:コー 8:ーヒ 9:ヒー"
        );
        assert_eq!(terms(&[], "हिन्दी ΟΔΟΣ οδος İstanbul ＡＢ１"), "0:हिन्दी 1:οδοσ 2:οδοσ 3:istanbul 4:ab1");
        assert_eq!(terms(&[("language", "german")], "die Häuser der Straße"), "1:haus 3:strass");
        assert_eq!(terms(&[("language", "french")], "les éléphants aimées"), "1:eleph 2:aim");
        assert_eq!(terms(&[("base_tokenizer", "whitespace"), ("stem", "false")], "a-b  C++"), "0:a-b 1:c++");
        assert_eq!(terms(&[("base_tokenizer", "raw"), ("lower_case", "false")], "New York"), "0:New York");
        assert_eq!(terms(&[("custom_stop_words", r#"["Cat"]"#), ("max_token_length", "4")], "the cat goes"), "0:the");
    }
}
