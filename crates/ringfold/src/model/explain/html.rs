//! An explanation as one page with no script and no link: the graph, plots of level, error and time, and the tables.
//!
//! Every string goes through [`escape`], so names from users' files stay text.

use super::text::{Table, place};
use super::{Explanation, Layer};

const STYLE: &str = "
.ringfold { font: 14px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1120px; margin: auto; padding: 8px 20px }
.ringfold h1 { font-size: 22px } .ringfold h2 { font-size: 16px; margin: 22px 0 6px }
.ringfold pre { background: #f3f5f8; color: inherit; padding: 10px 14px; border-radius: 6px; white-space: pre-wrap }
.ringfold table { border-collapse: collapse; width: 100% }
.ringfold th, .ringfold td { text-align: left; vertical-align: top; padding: 4px 12px 4px 0; border-bottom: 1px solid #e2e6ec; overflow-wrap: break-word; max-width: 460px }
.ringfold .views { display: flex; flex-wrap: wrap; gap: 0 32px; align-items: flex-start }
.ringfold svg { display: block; max-width: 100%; height: auto; font-size: 12px }
.ringfold svg text { fill: #1c2430 } .ringfold svg .faint { fill: #667085; font-size: 11px }
.ringfold .node { fill: #eef3fc; stroke: #2f62c4 } .ringfold .edge { fill: none; stroke: #667085; stroke-width: 1.4 }
.ringfold .grid { stroke: #e2e6ec } .ringfold .bar { fill: #2f62c4 } .ringfold .dot { fill: #d9730d }";

/// The graph's geometry: the pitch of its boxes, their size, and the room for edges that pass them.
const PITCH: usize = 56;
const BOX: (usize, usize) = (300, 40);
const GUTTER: usize = 90;
const LABEL_CHARACTERS: usize = 44;
/// A plot's area, and the room to its left.
const PLOT: (f64, f64) = (560.0, 110.0);
const AXIS: f64 = 56.0;

fn escape(text: &str) -> String {
    let escaped =
        |c: char| if "&<>\"'".contains(c) { format!("&#{};", c as u32) } else { c.to_string() };
    text.chars().map(escaped).collect()
}

fn label(text: &str) -> String {
    match text.char_indices().nth(LABEL_CHARACTERS) {
        Some((end, _)) => escape(&text[..end]) + "…",
        None => escape(text),
    }
}

fn table(table: &Table) -> String {
    let row = |tag: &str, cells: &mut dyn Iterator<Item = &str>| {
        format!(
            "<tr>{}</tr>",
            cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect::<String>()
        )
    };
    let rows = table.rows.iter().map(|cells| row("td", &mut cells.iter().map(String::as_str)));
    format!(
        "<table>{}{}</table>",
        row("th", &mut table.heading.iter().copied()),
        rows.collect::<String>()
    )
}

fn svg(width: f64, height: f64, title: &str, content: &str) -> String {
    format!(
        r#"<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" aria-label="{title}">{content}</svg>"#
    )
}

/// The layers from top to bottom. An edge that skips layers curves round them.
fn graph(layers: &[Layer]) -> String {
    let mut content = String::new();
    for (index, layer) in layers.iter().enumerate() {
        let (top, (width, height)) = (index * PITCH + 1, BOX);
        for &source in &layer.sources {
            let (from, to) = (source * PITCH + height / 2, top + height / 2);
            let reach = width + GUTTER.min(20 + 12 * index.abs_diff(source));
            content += &match source + 1 == index {
                true => format!(
                    r#"<path class="edge" d="M{} {}V{top}m-4 -6l4 6l4 -6"/>"#,
                    width / 2,
                    top + height - PITCH
                ),
                false => format!(
                    r#"<path class="edge" d="M{width} {from}C{reach} {from} {reach} {to} {width} {to}m7 -4l-7 4l7 4"/>"#
                ),
            };
        }
        let (name, source) =
            (format!("{index}  {}", layer.operations.join(", ")), place(&layer.location));
        content += &format!(
            r#"<g><title>{}</title><rect class="node" x="1" y="{top}" width="{}" height="{height}" rx="6"/><text x="12" y="{}">{}</text><text class="faint" x="12" y="{}">{}</text></g>"#,
            escape(&layer.location.to_string()),
            width - 1,
            top + 17,
            label(&name),
            top + 32,
            label(&source),
        );
    }
    svg((BOX.0 + GUTTER) as f64, (layers.len() * PITCH) as f64, "The graph of layers", &content)
}

/// A bar for each layer, and a dot where there is a second value. The axis runs through `ticks`, from the bottom.
fn plot(title: &str, ticks: &[(f64, String)], values: &[(f64, Option<f64>)]) -> String {
    let (low, high, (width, height)) = (ticks[0].0, ticks[ticks.len() - 1].0, PLOT);
    let y = |value: f64| 8.0 + height * (1.0 - ((value - low) / (high - low)).clamp(0.0, 1.0));
    let pitch = width / values.len().max(1) as f64;
    let mut content = String::new();
    for (tick, name) in ticks {
        let y = y(*tick);
        content += &format!(
            r#"<path class="grid" d="M{AXIS} {y:.1}h{width}"/><text class="faint" x="{}" y="{:.1}" text-anchor="end">{name}</text>"#,
            AXIS - 8.0,
            y + 4.0
        );
    }
    for (index, &(value, second)) in values.iter().enumerate() {
        let (middle, bar) = (AXIS + (index as f64 + 0.5) * pitch, (0.7 * pitch).min(48.0));
        content += &format!(
            r#"<rect class="bar" x="{:.1}" y="{:.1}" width="{bar:.1}" height="{:.1}"/>"#,
            middle - bar / 2.0,
            y(value),
            y(low) - y(value) + 1.0
        );
        content.extend(second.map(|second| {
            format!(r#"<circle class="dot" cx="{middle:.1}" cy="{:.1}" r="4"/>"#, y(second))
        }));
        if index % values.len().div_ceil(20) == 0 {
            content += &format!(
                r#"<text class="faint" x="{middle:.1}" y="{}" text-anchor="middle">{index}</text>"#,
                height + 24.0
            );
        }
    }
    format!("<h2>{title}</h2>{}", svg(AXIS + width, height + 30.0, title, &content))
}

/// Round ticks from 0 to at least `most`, no closer than `least_step`.
fn even_ticks(most: f64, least_step: f64) -> Vec<(f64, String)> {
    let decade = 10f64.powf((most / 4.0).max(least_step).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|factor| factor * decade)
        .into_iter()
        .find(|step| 4.0 * step >= most)
        .unwrap_or(10.0 * decade);
    let tick = |count: u32| {
        (f64::from(count) * step, ringfold_ir::Figure(f64::from(count) * step).to_string())
    };
    (0..=((most / step).ceil() as u32).max(1)).map(tick).collect()
}

impl Explanation {
    /// The explanation as a page that needs no other file.
    pub fn to_html(&self) -> String {
        let policy = r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;
        let head = r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>Ringfold plan</title>"#;
        format!(
            "<!doctype html>\n<html lang=\"en\"><head>{head}{policy}</head><body>{}</body></html>\n",
            self.to_html_fragment()
        )
    }

    /// The page's content as one element, for a notebook to show.
    #[doc(hidden)]
    pub fn to_html_fragment(&self) -> String {
        let series = |value: &dyn Fn(&Layer) -> (f64, Option<f64>)| {
            self.layers.iter().map(value).collect::<Vec<_>>()
        };
        let levels = plot(
            "Levels left after each layer",
            &even_ticks(self.report.levels as f64, 1.0),
            &series(&|layer| (layer.level as f64, None)),
        );

        let exponent = |error: f64| error.log10().clamp(-18.0, 18.0);
        let errors = series(&|layer| (exponent(layer.error), layer.measured_error.map(exponent)));
        let ends = errors
            .iter()
            .flat_map(|&(error, measured)| [Some(error), measured])
            .flatten()
            .filter(|&error| error > -18.0);
        let (low, high) = ends.fold(
            (exponent(self.report.tolerance), exponent(self.report.tolerance)),
            |(low, high), error| (low.min(error), high.max(error)),
        );
        let (low, high) = (low.ceil() as i32 - 1, high.ceil() as i32);
        let stride = ((high - low) as u32).div_ceil(4).max(1) as i32;
        let ticks: Vec<_> = (low..high + stride)
            .step_by(stride as usize)
            .map(|power| (f64::from(power), format!("1e{power}")))
            .collect();
        let is_measured = errors.iter().any(|error| error.1.is_some());
        let errors = plot(
            if is_measured {
                "Error from noise: simulated (bars) and measured (dots)"
            } else {
                "Simulated error from noise"
            },
            &ticks,
            &errors,
        );

        let times = series(&|layer| (1e3 * layer.seconds, None));
        let times = plot(
            "Predicted time, ms",
            &even_ticks(times.iter().map(|time| time.0).fold(0.0, f64::max), 1e-3),
            &times,
        );
        let (summary, graph) = (escape(&self.summary()), graph(&self.layers));
        let [layers, keys, decisions] =
            [self.layer_table(), self.key_table(), self.decision_table()].map(|rows| table(&rows));
        format!(
            "<div class=\"ringfold\"><style>{STYLE}</style><h1>Ringfold plan</h1><pre>{summary}</pre>\n\
             <div class=\"views\"><div><h2>Graph</h2>{graph}</div><div>{levels}{errors}{times}</div></div>\n\
             <h2>Layers</h2>{layers}\n<h2>Keys</h2>{keys}\n<h2>Decisions</h2>{decisions}</div>"
        )
    }
}
