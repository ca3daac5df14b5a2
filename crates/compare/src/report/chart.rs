//! A bar chart of ratios, as SVG.

use super::numbers::figure;

/// Panels stand side by side on one scale, and have the same rows.
pub(crate) struct Panel {
    pub(crate) title: &'static str,
    pub(crate) bars: Vec<Bar>,
}

pub(crate) struct Bar {
    pub(crate) label: &'static str,
    pub(crate) ratio: f64,
    pub(crate) target: Option<f64>,
}

const MARGIN: f64 = 20.0;
const LABELS_WIDTH: f64 = 240.0;
const PANEL_WIDTH: f64 = 300.0;
/// A ratio stands before its bar, where it cannot be taken for the target's.
const RATIO_WIDTH: f64 = 52.0;
const LONGEST_BAR: f64 = 220.0;
const ROWS_TOP: f64 = 84.0;
const ROW_HEIGHT: f64 = 26.0;
const LEGEND_HEIGHT: f64 = 48.0;

/// The chart brings its own background, since a page's theme need not be the browser's.
const STYLE: &str = "<style>
svg { font: 13px sans-serif; fill: #1f2328; color: #1f2328 }
.card { fill: #ffffff; stroke: #8c959f }
.head { font-weight: bold }
.met { fill: #54aeff }
.missed { fill: #f0a04b }
.untargeted { fill: #afb8c1 }
.target { stroke: currentColor; stroke-width: 2 }
.even { stroke: currentColor; stroke-dasharray: 2 3 }
@media (prefers-color-scheme: dark) {
  svg { fill: #e6edf3; color: #e6edf3 }
  .card { fill: #161b22; stroke: #484f58 }
  .met { fill: #1f6feb }
  .missed { fill: #bd561d }
  .untargeted { fill: #59636e }
}
</style>";

pub(crate) fn draw(title: &str, panels: &[Panel]) -> String {
    let rows = &panels[0].bars;
    let rows_bottom = row_top(rows.len());
    let (width, height) = (panel_left(panels.len()), rows_bottom + LEGEND_HEIGHT);
    let bars = panels.iter().flat_map(|panel| &panel.bars);
    let unit = LONGEST_BAR / bars.map(Bar::reach).fold(1.0, f64::max);

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">"#
        ),
        format!("<title>{title}</title>\n{STYLE}"),
        rectangle("card", 0.5, 0.5, width - 1.0, height - 1.0),
        text("head", MARGIN, 28.0, title),
    ];
    for (row, bar) in rows.iter().enumerate() {
        parts.push(text("label", MARGIN, row_top(row) + ROW_HEIGHT / 2.0, bar.label));
    }
    for (column, panel) in panels.iter().enumerate() {
        let left = panel_left(column);
        parts.push(text("head", left, ROWS_TOP - 18.0, panel.title));
        for (row, bar) in panel.bars.iter().enumerate() {
            parts.extend(bar.draw(left, row_top(row), unit));
        }
        parts.push(upright("even", left + RATIO_WIDTH + unit, ROWS_TOP, rows_bottom));
    }
    parts.extend(legend(rows_bottom + LEGEND_HEIGHT / 2.0));
    parts.join("\n") + "\n</svg>\n"
}

impl Bar {
    fn reach(&self) -> f64 {
        self.ratio.max(self.target.unwrap_or(1.0))
    }

    fn draw(&self, left: f64, top: f64, unit: f64) -> impl Iterator<Item = String> {
        let class = match self.target {
            Some(target) if self.ratio >= target => "met",
            Some(_) => "missed",
            None => "untargeted",
        };
        let ratio = text("ratio", left, top + ROW_HEIGHT / 2.0, &(figure(self.ratio) + "×"));
        let left = left + RATIO_WIDTH;
        let bar = rectangle(class, left, top + 5.0, self.ratio * unit, ROW_HEIGHT - 10.0);
        let mark =
            |target| upright("target", left + target * unit, top + 2.0, top + ROW_HEIGHT - 2.0);
        [bar, ratio].into_iter().chain(self.target.map(mark))
    }
}

fn legend(middle: f64) -> Vec<String> {
    let swatch = |class, left| rectangle(class, left, middle - 6.0, 12.0, 12.0);
    let mark = |class, left: f64| upright(class, left + 8.0, middle - 9.0, middle + 9.0);
    let lefts = [0.0, 120.0, 260.0, 370.0, 460.0].map(|offset| panel_left(0) + offset);
    let keys = [
        (swatch("met", lefts[0]), "Target met"),
        (swatch("missed", lefts[1]), "Target missed"),
        (swatch("untargeted", lefts[2]), "No target"),
        (mark("target", lefts[3]), "Target"),
        (mark("even", lefts[4]), "Equal cost"),
    ];
    let with_text = |((key, meaning), left)| [key, text("label", left + 18.0, middle, meaning)];
    keys.into_iter().zip(lefts).flat_map(with_text).collect()
}

fn panel_left(column: usize) -> f64 {
    MARGIN + LABELS_WIDTH + PANEL_WIDTH * column as f64
}

fn row_top(row: usize) -> f64 {
    ROWS_TOP + ROW_HEIGHT * row as f64
}

fn rectangle(class: &str, x: f64, y: f64, width: f64, height: f64) -> String {
    format!(
        r#"<rect class="{class}" x="{x}" y="{y}" width="{width:.1}" height="{height}" rx="2"/>"#
    )
}

fn upright(class: &str, x: f64, top: f64, bottom: f64) -> String {
    format!(r#"<path class="{class}" d="M{x:.1} {top}V{bottom}"/>"#)
}

fn text(class: &str, x: f64, middle: f64, content: &str) -> String {
    format!(r#"<text class="{class}" x="{x:.1}" y="{middle}" dy="0.35em">{content}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panels_share_a_scale_that_holds_the_furthest_target() {
        let panel = |ratio, target| Panel {
            title: "panel",
            bars: vec![Bar { label: "READ", ratio, target: Some(target) }],
        };
        let chart = draw("title", &[panel(2.0, 2.0), panel(5.0, 10.0)]);
        for part in [
            r#"<rect class="met" x="312" y="89" width="44.0""#,
            r#"<rect class="missed" x="612" y="89" width="110.0""#,
            r#"<path class="target" d="M832.0 "#,
            r#"<path class="even" d="M334.0 "#,
            ">5.00×<",
        ] {
            assert!(chart.contains(part), "no {part} in\n{chart}");
        }
    }
}
