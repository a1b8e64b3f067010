//! The hashes that give failures, blockers and rebuilds their identity.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::{Fingerprint, Member, Pr, RebuildKey, Repo, Signature};

/// How much of a failure's text counts, in characters.
const SIGNED_LENGTH: usize = 300;

macro_rules! pattern {
    ($text:literal) => {{
        static COMPILED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($text).expect("the pattern is valid"));
        &*COMPILED
    }};
}

/// What all failures of `check` that read alike share, whatever their times, shas and numbers.
/// There is none when the text says nothing.
pub fn signature(check: &str, text: &str) -> Option<Signature> {
    let lines = text.split(ends_line).map(|line| line.trim_matches(is_space));
    let text = spaced(lines.filter(|line| !is_exit_notice(line)), text.len());
    let timestamp =
        pattern!(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?");
    let text = replace(&text, timestamp, |_, _, _| Some("<ts>"));
    let text = replace(&text, pattern!("[0-9a-f]{7,}"), |before, hex, after| {
        let whole_word = !before.ends_with(is_word) && !after.starts_with(is_word);
        let has_digit = hex.bytes().any(|byte| byte.is_ascii_digit());
        (whole_word && has_digit && hex.len() <= 64).then_some("<sha>")
    });
    let text = replace(&text, pattern!(r"\[[^\[\]]*\]|\d+"), |_, found, _| {
        Some(if found.starts_with('[') { "[<ids>]" } else { "<n>" })
    });
    let text = spaced(text.split(is_space), text.len());
    let end = text.char_indices().nth(SIGNED_LENGTH).map_or(text.len(), |(at, _)| at);
    (end > 0).then(|| {
        let hash = Sha256::new().chain_update(check).chain_update("\n").chain_update(&text[..end]);
        let digest = hash.finalize();
        Signature(std::array::from_fn(|index| digest[index]))
    })
}

/// Joins the parts that are not empty with single spaces.
fn spaced<'t>(parts: impl Iterator<Item = &'t str>, room: usize) -> String {
    let mut text = String::with_capacity(room + 1);
    parts.filter(|part| !part.is_empty()).for_each(|part| text.extend([part, " "]));
    text.pop();
    text
}

/// Replaces the matches for which `mask`, shown the text before, the match and the text after,
/// has a replacement.
fn replace<'t>(
    text: &'t str,
    pattern: &Regex,
    mask: impl Fn(&str, &str, &str) -> Option<&'static str>,
) -> Cow<'t, str> {
    let (mut masked, mut copied) = (String::new(), 0);
    for found in pattern.find_iter(text) {
        if let Some(mask) = mask(&text[..found.start()], found.as_str(), &text[found.end()..]) {
            masked.reserve(text.len() - copied);
            masked.extend([&text[copied..found.start()], mask]);
            copied = found.end();
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

fn is_exit_notice(line: &str) -> bool {
    line.strip_prefix("Process completed with exit code ")
        .is_some_and(|code| pattern!(r"^\d+\.?$").is_match(code))
}

// Signatures are shared with controllers written in Python, so these three classes are Python's.

fn ends_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

fn is_word(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || c == '_';
    }
    pattern!(r"[\p{L}\p{N}]").is_match(c.encode_utf8(&mut [0; 4]))
}

/// The name of a check without a final `(...)` or `N/M`, which its shards and matrix cells share.
pub fn family(check: &str) -> &str {
    let stem = without_brackets(check).or_else(|| without_fraction(check));
    stem.map(str::trim_end).filter(|stem| !stem.is_empty()).unwrap_or(check)
}

fn without_brackets(check: &str) -> Option<&str> {
    let mut depth = 1;
    let opening = check.strip_suffix(')')?.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    })?;
    Some(&check[..opening])
}

fn without_fraction(check: &str) -> Option<&str> {
    fn without_number(text: &str) -> Option<&str> {
        let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.len() < text.len()).then_some(stem)
    }
    without_number(without_number(check)?.strip_suffix('/')?)
}

impl Pr {
    /// Changes whenever something that the PR waits on does.
    pub fn fingerprint(&self) -> Fingerprint {
        let lines = self.blocker_refs.iter().map(|blocker| {
            let head = blocker.head_sha.map(|sha| sha.to_string()).unwrap_or_default();
            format!("{}|{}|{head}", blocker.name, blocker.state)
        });
        hex_digest(lines.sorted())
    }
}

/// Names the companion in `target` that would carry exactly these heads.
pub fn rebuild_key(target: &Repo, members: &[Member]) -> RebuildKey {
    let lines = members.iter().map(|member| format!("{}@{}", member.pr, member.head_sha));
    hex_digest(std::iter::once(target.to_string()).chain(lines.sorted()))
}

fn hex_digest(mut lines: impl Iterator<Item = String>) -> Fingerprint {
    const_hex::encode(Sha256::digest(lines.join("\n"))).into()
}
