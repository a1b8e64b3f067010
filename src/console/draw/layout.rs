//! Who gets which part of the screen. Panes take what they can fill, and empty ones next to nothing.

use ratatui::layout::Rect;

use super::canvas::{Edge, columns, rows};
use crate::console::pane::{Pane, View};

/// From these widths on, Detail stands beside the lists, and then the timers stand under it.
const WIDE: u16 = 110;
const VERY_WIDE: u16 = 170;
/// From this height on there are rows to spare for boxes and headings.
const TALL: u16 = 30;

pub struct Plan {
    pub edge: Edge,
    pub panes: Vec<(Pane, Rect)>,
    /// The panes with nothing to show, and the line that names them.
    pub folded: (Vec<Pane>, Rect),
}

/// `lines` says how many lines a pane could fill at a given width.
pub fn plan(
    area: Rect,
    view: View,
    focused: Pane,
    zoomed: bool,
    lines: impl Fn(Pane, u16) -> usize,
) -> Plan {
    let edge = if area.height >= TALL { Edge::Box } else { Edge::Rule };
    let lead = view.panes()[0];
    let is_open = |&pane: &Pane| pane == focused || pane == lead || lines(pane, area.width) > 0;
    let (open, folded): (Vec<_>, Vec<_>) = view.panes().iter().partition(|pane| is_open(pane));
    if zoomed || area.height < 2 * open.len() as u16 {
        return Plan { edge, panes: vec![(focused, area)], folded: (Vec::new(), Rect::ZERO) };
    }
    let body = rows(area, 0, area.height - u16::from(!folded.is_empty()));
    let stack = Stack { edge, focused, lines: &lines };
    let (mut lists, detail): (Vec<_>, Vec<_>) =
        open.iter().partition(|&&pane| pane != Pane::Detail);
    let panes = if area.width < WIDE
        || view != View::Board && area.width < VERY_WIDE
        || lists.len() + detail.len() < 3 && view == View::Board
    {
        // Detail goes under the causes, since it tells who has the first of them and what is next.
        lists.splice(if view == View::Board { 1..1 } else { lists.len()..lists.len() }, detail);
        stack.fill(body, &lists)
    } else {
        let top = if view == View::Board {
            stack.wish(lead, body.width).min(body.height * 2 / 5)
        } else {
            0
        };
        let above = lists
            .extract_if(.., |&mut pane| pane == lead && top > 0)
            .map(|pane| (pane, rows(body, 0, top)))
            .collect::<Vec<_>>();
        let is_timer = |pane: &mut Pane| {
            area.width >= VERY_WIDE
                && matches!(pane, Pane::Leases | Pane::Parks | Pane::Escalations)
        };
        let has_others = lists.iter().any(|&pane| !is_timer(&mut { pane }));
        let right: Vec<_> = detail
            .into_iter()
            .chain(lists.extract_if(.., |pane| has_others && is_timer(pane)))
            .collect();
        let rest = rows(body, top, u16::MAX);
        let split = if right.is_empty() {
            rest.width
        } else {
            (u32::from(rest.width) * if view == View::Board { 55 } else { 66 } / 100) as u16
        };
        let gap = u16::from(edge == Edge::Rule);
        [
            above,
            stack.fill(columns(rest, 0, split), &lists),
            stack.fill(columns(rest, split + gap, u16::MAX), &right),
        ]
        .concat()
    };
    Plan { edge, panes, folded: (folded, rows(area, body.height, 1)) }
}

struct Stack<'a> {
    edge: Edge,
    focused: Pane,
    lines: &'a dyn Fn(Pane, u16) -> usize,
}

impl Stack<'_> {
    /// The height at which a pane shows all that it has.
    fn wish(&self, pane: Pane, width: u16) -> u16 {
        let lines = (self.lines)(pane, width);
        let heading = u16::from(self.edge == Edge::Box && pane != Pane::Detail && lines > 0);
        lines.clamp(1, 1000) as u16 + heading + self.edge.height()
    }

    /// Deals out rows one at a time, each to the pane that has the fewest for its weight.
    fn fill(&self, area: Rect, panes: &[Pane]) -> Vec<(Pane, Rect)> {
        let weight = |pane| match pane {
            Pane::Prs | Pane::Plan | Pane::Ledger | Pane::Problems => 16,
            Pane::Causes => 12,
            _ if pane == self.focused => 12,
            Pane::Detail | Pane::Leases => 7,
            Pane::Members | Pane::Escalations | Pane::Orders => 4,
            Pane::Clusters | Pane::Parks => 3,
        };
        let wishes: Vec<_> = panes.iter().map(|&pane| self.wish(pane, area.width)).collect();
        let mut heights = vec![0; panes.len()];
        for _ in 0..area.height {
            let claim = |at: usize| {
                let (height, pane) = (heights[at], panes[at]);
                // What nobody can fill goes to Detail, or to a long list, and not to the timers.
                let spare = matches!(
                    pane,
                    Pane::Detail
                        | Pane::Members
                        | Pane::Prs
                        | Pane::Plan
                        | Pane::Ledger
                        | Pane::Problems
                );
                let share = weight(pane) * 1000
                    / (u32::from(height).saturating_sub(self.edge.height().into()) + 1);
                (
                    height <= self.edge.height(),
                    height < wishes[at],
                    spare && height >= wishes[at],
                    share,
                )
            };
            let Some(neediest) = (0..panes.len()).rev().max_by_key(|&at| claim(at)) else { break };
            heights[neediest] += 1;
        }
        let mut top = 0;
        let place = |(&pane, height)| {
            top += height;
            (pane, rows(area, top - height, height))
        };
        panes.iter().zip(heights).map(place).collect()
    }
}
