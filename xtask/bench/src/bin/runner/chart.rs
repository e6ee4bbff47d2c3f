//! A bar for each row's ratio, on a logarithmic axis, with a mark at its target.

use crate::report::{Report, short};

const WIDTH: usize = 720;
const TOP: usize = 56;
const PITCH: usize = 24;

fn position(ratio: f64) -> f64 {
    (280.0 + 130.0 * ratio.clamp(0.2, 1000.0).log10()).round()
}

pub(crate) fn draw(report: &Report) -> String {
    let bars = report.lines().filter_map(|line| {
        let (ratio, target) = line.ratio().zip(line.row.target)?;
        Some((line.row.name, ratio, target, line.misses()))
    });
    let bars = Vec::from_iter(bars);
    let bottom = TOP + PITCH * bars.len();
    let height = bottom + 16;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="12" y="22">The best peer's cost ÷ Windlass's. A black mark is the target, and an orange bar misses it.</text>"#.to_owned(),
    ];
    for ratio in [1.0, 10.0, 100.0, 1000.0] {
        let x = position(ratio);
        parts.push(format!(
            r##"<path d="M{x} {TOP}V{bottom}" stroke="#ccc"/><text x="{x}" y="48" text-anchor="middle">{ratio}×</text>"##
        ));
    }
    for (index, (name, ratio, target, missed)) in bars.into_iter().enumerate() {
        let y = TOP + PITCH * index + PITCH / 2;
        let (start, end, mark) = (position(1.0), position(ratio), position(target));
        let (colour, label) = (if missed { "#d9730d" } else { "#2a7ab0" }, short(ratio));
        let after = start.max(end).max(mark) + 6.0;
        parts.push(format!(
            r#"<text x="12" y="{y}" dy="4">{name}</text><path d="M{start} {y}H{end}" stroke="{colour}" stroke-width="14"/><path d="M{mark} {y}m0-10v20" stroke="black" stroke-width="2"/><text x="{after}" y="{y}" dy="4">{label}</text>"#
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
