//! Chooses the lines to show and the lines to sign.

use std::collections::{BTreeSet, VecDeque};

use bstr::ByteSlice;
use foldhash::HashMap;
use itertools::{Itertools, chain};
use sha2::{Digest, Sha256};

use super::rules::Kind;
use super::settings::Rank;
use super::step::{Finding, RawLine, Step, TEXT_BYTES};
use super::{Evidence, Line, Rules, line};
use crate::engine::Signature;
use crate::text::harmless;

const SHOWN: usize = 5;
/// Less than is kept of a line, so that a long path early in it does not move where it is cut.
const SIGNED_CHARS: usize = 500;
/// How many of a step's last lines count as its ending.
const ENDING: usize = 20;
/// Errors at most this many lines apart are one report.
const BURST_GAP: u64 = 12;
/// How many lines of an annotation or a summary are read.
const TEXT_LINES: usize = 200;

#[derive(Default)]
pub(super) struct Verdict {
    shown: Vec<Judged>,
    /// The hashes of masked lines. As a set, it knows nothing of order or repeats.
    signed: BTreeSet<[u8; 32]>,
    pub sums_up: bool,
}

impl Verdict {
    pub fn of_text(rules: &Rules, text: &str) -> Self {
        let mut buffer = Vec::new();
        let lines = (1..).zip(text.lines()).take(TEXT_LINES).filter_map(|(number, text)| {
            let text = rules.unwrapped(line::parse(text.as_bytes(), &mut buffer).1);
            Judged::alone(rules, &RawLine { number, text: text.into(), flagged: true })
        });
        let lines = lines.collect_vec();
        let sums_up = lines.iter().any(|line| line.kind == Kind::Summary)
            && lines.iter().all(|line| line.rank() > Rank::Cause);
        let signed = hashes(lines.iter().filter(|line| !sums_up && line.is_specific()));
        Self { shown: best(lines.into_iter().sorted_by_key(Judged::rank)), signed, sums_up }
    }

    pub fn of_step(rules: &Rules, step: &Step) -> Self {
        let tail = step.tail.iter().filter_map(|line| Judged::alone(rules, line)).collect_vec();
        let ending = &tail[tail.len().saturating_sub(ENDING)..];
        let ends_with = |kind| ending.iter().any(|line| line.kind == kind);
        let causes = in_turns(rules, &step.causes);
        let errors = by_bursts(rules, &step.errors);
        let hints = ending.iter().filter(|line| line.is(Rank::Hint));
        let last = tail.iter().rev().filter(|line| line.is_specific()).take(SHOWN).collect_vec();

        let last_cause = causes.iter().map(|judged| judged.line.number).max().unwrap_or(0);
        let sums_up = causes.is_empty() && ends_with(Kind::Summary);
        let signed = if let Some(lead) = causes.first() {
            // An error after the tool has had its say shows that the step outlived those causes.
            let afterwards = ending.iter().rev().take_while(|line| !line.is(Rank::Outcome));
            let afterwards = afterwards.filter(|late| {
                lead.is(Rank::Cause) && late.is(Rank::Error) && late.line.number > last_cause
            });
            hashes(causes.iter().filter(|line| line.is(lead.rank())).chain(afterwards))
        } else if sums_up || ends_with(Kind::Interruption) {
            BTreeSet::new()
        } else if ending.iter().any(|line| line.is(Rank::Error)) {
            hashes(chain(&errors, hints.clone()))
        } else if tail.iter().any(|line| line.is(Rank::Error))
            || (hints.clone().next().is_some() && (step.failed || ends_with(Kind::Generic)))
        {
            // Such lines may well be in every run, so the step must also have ended alike.
            hashes(chain!(&errors, hints.clone(), last.iter().copied()))
        } else {
            BTreeSet::new()
        };

        let closing = |kinds: fn(Kind) -> bool| ending.iter().filter(move |line| kinds(line.kind));
        let outcomes = closing(|kind| matches!(kind, Kind::Ranked(Rank::Outcome, _))).rev();
        let verdicts = closing(|kind| matches!(kind, Kind::Summary | Kind::Interruption));
        let unexplained = step.failed && causes.is_empty() && errors.is_empty();
        let last = last.into_iter().filter(|_| unexplained);
        let generic = closing(|kind| kind == Kind::Generic).tail(3).filter(|_| step.failed);
        let first_cause = step.causes.first().map_or(0, |finding| finding.lines[0].number);
        let errors = errors.iter().filter(|judged| judged.line.number >= first_cause);
        let start = tail.first().map_or(0, |judged| judged.line.number);
        let (near, far): (Vec<_>, Vec<_>) = errors.partition(|judged| judged.line.number >= start);
        let shown = chain!(
            &causes,
            verdicts,
            near,
            hints.clone().take(2),
            far,
            hints,
            last,
            outcomes,
            generic
        );
        Self { shown: best(shown.cloned()), signed, sums_up }
    }

    /// The verdict on two failed steps.
    pub fn and(mut self, mut later: Self) -> Self {
        self.signed.append(&mut later.signed);
        self.sums_up &= later.sums_up;
        self.shown =
            best(self.shown.into_iter().merge_by(later.shown, |a, b| a.rank() <= b.rank()));
        self
    }

    /// A step that fails without a word may be acting on what an earlier one found. That is worth
    /// showing, but too unsure to sign.
    pub fn or_perhaps(mut self, earlier: Self) -> Self {
        let silent = self.shown.iter().all(|line| line.kind == Kind::Generic);
        if silent && earlier.shown.first().is_some_and(|line| line.rank() <= Rank::Error) {
            self.shown = earlier.shown;
        }
        self
    }
}

impl From<Verdict> for Evidence {
    fn from(verdict: Verdict) -> Self {
        let hash = verdict.signed.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        let signature = Signature(std::array::from_fn(|place| hash[place]));
        Self {
            lines: verdict.shown.into_iter().map(|judged| judged.line).collect(),
            signature: (!verdict.signed.is_empty()).then_some(signature),
        }
    }
}

#[derive(Clone)]
struct Judged {
    kind: Kind,
    line: Line,
}

impl Judged {
    fn new(rules: &Rules, raw: &RawLine, kind: Kind) -> Self {
        let start = raw.text[..raw.text.len().min(TEXT_BYTES)].to_str_lossy();
        let text = harmless(&start).trim().to_owned();
        let masked: String = rules.masks.for_signature(&text).chars().take(SIGNED_CHARS).collect();
        let doubted = matches!(kind, Kind::Unknown | Kind::Ranked(Rank::Error | Rank::Hint, _));
        let kind = if doubted && rules.is_vague(&masked) { Kind::Generic } else { kind };
        Self { kind, line: Line { number: raw.number, text, masked } }
    }

    /// Judges a line by itself. Rulers and the like are dropped.
    fn alone(rules: &Rules, raw: &RawLine) -> Option<Self> {
        let judged = Self::new(rules, raw, rules.kind(&raw.text, raw.flagged));
        let has_words = judged.line.text.contains(char::is_alphabetic);
        (has_words && judged.kind != Kind::Ignored).then_some(judged)
    }

    /// The lines of a finding, which share its rank.
    fn all_of(rules: &Rules, finding: &Finding) -> impl Iterator<Item = Self> {
        let kind = Kind::Ranked(finding.rank, finding.rule);
        finding.lines.iter().map(move |raw| Self::new(rules, raw, kind)).filter(Self::is_specific)
    }

    fn is(&self, wanted: Rank) -> bool {
        matches!(self.kind, Kind::Ranked(rank, _) if rank == wanted)
    }

    fn rank(&self) -> Rank {
        match self.kind {
            Kind::Ranked(rank, _) => rank,
            Kind::Unknown => Rank::Hint,
            _ => Rank::Outcome,
        }
    }

    fn is_specific(&self) -> bool {
        self.rank() < Rank::Outcome
    }
}

/// Lets the rules take turns, so that five lines show a test's name as well as its error.
fn in_turns(rules: &Rules, findings: &[Finding]) -> Vec<Judged> {
    let mut turns = HashMap::default();
    let ordered = findings.iter().map(|finding| {
        let turn = turns.entry(finding.rule).and_modify(|turn| *turn += 1).or_insert(0);
        ((finding.rank, *turn, finding.rule), finding)
    });
    let ordered = ordered.sorted_by_key(|&(key, _)| key);
    ordered.flat_map(|(_, finding)| Judged::all_of(rules, finding)).collect()
}

/// Errors come in bursts, each led by its most telling line. The last burst ended the step, and the
/// first may have set off the others.
fn by_bursts(rules: &Rules, findings: &VecDeque<Finding>) -> Vec<Judged> {
    let lines = findings.iter().flat_map(|finding| Judged::all_of(rules, finding)).collect_vec();
    let bursts = lines.chunk_by(|a, b| a.line.number.abs_diff(b.line.number) <= BURST_GAP);
    let last = bursts.clone().next_back().unwrap_or_default().iter().take(SHOWN - 1);
    chain!(last, lines.first(), bursts.rev().flatten()).cloned().collect()
}

/// The first few different lines. A generic one is shown only for want of any other.
fn best(lines: impl Iterator<Item = Judged>) -> Vec<Judged> {
    let different = lines.unique_by(|judged| judged.line.masked.clone());
    let (generic, telling): (Vec<_>, Vec<_>) = different.partition(|l| l.kind == Kind::Generic);
    let chosen = if telling.is_empty() { generic } else { telling };
    chosen.into_iter().take(SHOWN).collect()
}

fn hashes<'a>(lines: impl Iterator<Item = &'a Judged>) -> BTreeSet<[u8; 32]> {
    lines.map(|judged| Sha256::digest(&judged.line.masked).into()).collect()
}
