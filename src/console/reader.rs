//! The view of a job's log or of a fixer's output.

use std::ops::Range;

use regex::Regex;

use super::backstage::Job;
use super::selection::Selection;
use crate::engine::LeaseId;
use crate::fleet::LogExcerpt;
use crate::picture::Reading;
use crate::snapshot::Snapshot;

/// How many lines are shown above the one that was jumped to.
const LEAD_IN: usize = 5;

pub struct Reader {
    pub title: String,
    pub text: LogExcerpt,
    /// The numbers of the lines of evidence, the most telling first.
    pub marks: Vec<u64>,
    /// Why the text is not, or not yet, the whole log.
    pub remark: Option<String>,
    pub source: Source,
    pub search: Option<Regex>,
    /// The index of the line that the last search found.
    pub found: Option<usize>,
    /// Past the end, it keeps to the end as lines arrive.
    top: usize,
    pub left: usize,
    height: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Job(u64),
    Run(LeaseId),
    Annotations,
}

impl Reader {
    /// Opens on what is known already, with the job that fetches the rest.
    pub fn open(snapshot: &Snapshot, selection: &Selection) -> Option<(Self, Option<Job>)> {
        if let Some(run) = selection.run.filter(|run| run.report.is_some()) {
            let title = format!(
                "Output of {} on {}",
                run.lease.lease_id,
                snapshot.name(&run.lease.subject)
            );
            let mut reader = Self::new(title, Source::Run(run.lease.lease_id), "");
            reader.top = usize::MAX;
            reader.follow(snapshot);
            return Some((reader, None));
        }
        let (prs, check) = selection.sample;
        let failure = snapshot.failure(prs, check).or_else(|| snapshot.failure(prs, None));
        let pr = failure.map(|(pr, _)| pr).or(prs.first())?;
        let annotations = &snapshot.pr(pr)?.red_annotations;
        let check = failure
            .map(|(_, it)| &*it.check)
            .or(check)
            .or(annotations.keys().next().map(|it| &**it))?;
        let said = annotations.get(check).map_or("", |text| text);
        let mut reader =
            Self::new(format!("{check} on {}", snapshot.name(pr)), Source::Annotations, said);
        let Some((failure, job_id)) = failure.and_then(|(_, it)| Some((it, it.job_id?))) else {
            reader.remark = Some("this check has no job log here; this is all that it said".into());
            return Some((reader, None));
        };
        if let Reading::Found { source: crate::picture::Source::Log, evidence } = &failure.reading {
            reader.marks = evidence.lines.iter().map(|line| line.number).collect();
        }
        (reader.source, reader.remark) = (Source::Job(job_id), Some("fetching the log…".into()));
        let job = Job::Log { repo: pr.repo.clone(), job_id, line: reader.marks.first().copied() };
        Some((reader, Some(job)))
    }

    fn new(title: String, source: Source, text: &str) -> Self {
        let text = LogExcerpt { first_line: 1, lines: text.lines().map(Into::into).collect() };
        Self {
            title,
            text,
            marks: Vec::new(),
            remark: None,
            source,
            search: None,
            found: None,
            top: 0,
            left: 0,
            height: 1,
        }
    }

    /// Shows a log that has arrived, at its error.
    pub fn load(&mut self, text: LogExcerpt, marks: Vec<u64>) {
        if self.marks.is_empty() {
            self.marks = marks;
        }
        let error = self.marks.first().map(|line| line.saturating_sub(text.first_line) as usize);
        self.top = error.map_or(usize::MAX, |at| at.saturating_sub(LEAD_IN));
        self.remark =
            (text.first_line > 1).then(|| "a long log: this is the part around the error".into());
        (self.text, self.found) = (text, None);
    }

    /// Takes up what a fixer has printed since.
    pub fn follow(&mut self, snapshot: &Snapshot) {
        let Source::Run(lease_id) = self.source else { return };
        match snapshot.run(lease_id).and_then(|run| run.report.as_ref()) {
            Some(report) => self.text.lines.clone_from(&report.output),
            None => self.remark = Some("this run has ended".into()),
        }
    }

    /// The indices of the lines that fit.
    pub fn window(&mut self, height: usize) -> Range<usize> {
        self.height = height;
        let top = self.top.min(self.last_top());
        top..self.text.lines.len().min(top + height)
    }

    fn last_top(&self) -> usize {
        self.text.lines.len().saturating_sub(self.height)
    }

    pub fn scroll(&mut self, by: isize) {
        let top = self.top.min(self.last_top()).saturating_add_signed(by);
        self.top = if top >= self.last_top() && by > 0 { usize::MAX } else { top };
    }

    /// Goes to the next or the previous line that matches, wrapping round; false if none does.
    pub fn find(&mut self, forward: bool) -> bool {
        let (lines, top) = (&self.text.lines, self.top.min(self.last_top()));
        let from = self.found.map_or(top, |found| found + usize::from(forward)).min(lines.len());
        let mut order = (from..lines.len()).chain(0..from);
        let matches =
            |&at: &usize| self.search.as_ref().is_some_and(|search| search.is_match(&lines[at]));
        self.found = if forward { order.find(matches) } else { order.rfind(matches) };
        self.top =
            self.found.map_or(self.top, |at| at.saturating_sub(LEAD_IN.min(self.height / 2)));
        self.found.is_some()
    }
}
