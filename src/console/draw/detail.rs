//! The Detail pane: all that is known of the selection.

use ratatui::layout::{Margin, Rect};

use super::canvas::{Canvas, columns, wrap};
use crate::console::app::App;
use crate::console::selection::describe;
use crate::console::theme::Role;
use crate::snapshot::{Note, Tone};

const LABEL: u16 = 7;
/// No pane is this tall, and a PR can have hundreds of red checks.
const MOST_NOTES: usize = 200;

pub struct Detail {
    heading: String,
    notes: Vec<Note>,
}

/// With no label, a line of the heading.
type Line = (Option<&'static str>, Tone, String);

impl Detail {
    pub fn of(app: &App) -> Self {
        let described =
            app.selected(app.list).and_then(|id| describe(app.snapshot(), id, app.now()));
        let gone = "What you had selected is no longer listed. Move to select another row.";
        let (heading, mut notes) = described.unwrap_or_else(|| {
            (if app.selection_is_gone() { gone.into() } else { String::new() }, Vec::new())
        });
        notes.truncate(MOST_NOTES);
        Self { heading, notes }
    }

    fn lines(&self, width: u16) -> impl Iterator<Item = Line> {
        let width = width.saturating_sub(2);
        let mut heading = wrap(&self.heading, width);
        // The notes repeat a long error in full, and must not be pushed out of sight by it.
        if !self.notes.is_empty() {
            heading = vec![self.heading.clone()];
        }
        let heading = heading
            .into_iter()
            .filter(|line| !line.is_empty())
            .map(|line| (None, Tone::Plain, line));
        heading.chain(self.notes.iter().flat_map(move |note| {
            let lines = wrap(&note.text, width.saturating_sub(LABEL)).into_iter().enumerate();
            lines.map(|(at, line)| (Some(if at == 0 { note.label } else { "" }), note.tone, line))
        }))
    }

    pub fn height(&self, width: u16) -> usize {
        self.lines(width.saturating_sub(2)).count()
    }

    /// Keeps `top` within the text, and says how much of it is out of sight.
    pub fn scroll(&self, area: Rect, top: &mut usize) -> String {
        let hidden = self.lines(area.width).count().saturating_sub(area.height.into());
        *top = hidden.min(*top);
        if hidden > *top { format!("↓ {} more", hidden - *top) } else { String::new() }
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect, top: usize) {
        let theme = canvas.theme;
        for ((label, tone, text), row) in
            self.lines(area.width).skip(top).zip(area.inner(Margin::new(1, 0)).rows())
        {
            match label {
                None => canvas.text(row, &text, theme.strong(Role::Text)),
                Some(label) => {
                    canvas.text(row, label, theme.fg(Role::Dim));
                    canvas.text(columns(row, LABEL, u16::MAX), &text, theme.tone(tone))
                }
            };
        }
    }
}
