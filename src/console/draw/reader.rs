//! A log, with its evidence marked and the search highlighted.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::canvas::{Canvas, Edge, rows};
use crate::console::app::Placed;
use crate::console::pane::Pane;
use crate::console::reader::Reader;
use crate::console::theme::Role;
use crate::snapshot::Tone;
use crate::text::harmless;

pub fn draw(canvas: &mut Canvas, area: Rect, reader: &mut Reader) -> Placed {
    let theme = canvas.theme;
    // With no border at the sides, lines can be copied with the mouse as they are.
    let inside = Edge::Rule.inside(area);
    let body = rows(inside, reader.remark.is_some().into(), u16::MAX);
    let window = reader.window(body.height.into());
    let (first, lines) = (reader.text.first_line, &reader.text.lines);
    let last = (first + lines.len() as u64).saturating_sub(1);
    let place = format!("line {} of {last}", last.min(first + window.start as u64));
    canvas.frame(
        area,
        Edge::Rule,
        Role::Accent,
        &[Span::styled(&reader.title, theme.strong(Role::Accent))],
        &place,
    );
    if let Some(remark) = &reader.remark {
        canvas.text(inside, &format!(" {} {remark}", Tone::Warn.symbol()), theme.tone(Tone::Warn));
    }
    let digits = last.to_string().len();
    for (index, row) in window.zip(body.rows()) {
        let number = first + index as u64;
        let is_evidence = reader.marks.contains(&number);
        let style = if is_evidence { theme.strong(Role::Bad) } else { theme.fg(Role::Text) };
        let mark = if reader.found == Some(index) {
            '→'
        } else if is_evidence {
            '▶'
        } else {
            ' '
        };
        let mut room = canvas.text(
            row,
            &format!("{mark}{number:digits$} "),
            if is_evidence { style } else { theme.fg(Role::Dim) },
        );
        let line: String = harmless(&lines[index])
            .chars()
            .skip(reader.left)
            .take(usize::from(row.width) + 1)
            .collect();
        let mut done = 0;
        for found in reader.search.iter().flat_map(|search| search.find_iter(&line)) {
            room = canvas.spans(
                room,
                &[
                    Span::styled(&line[done..found.start()], style),
                    Span::styled(found.as_str(), theme.badge(Tone::Warn)),
                ],
            );
            done = found.end();
        }
        canvas.text(room, &line[done..], style);
    }
    Placed::whole(Pane::Detail, area, body)
}
