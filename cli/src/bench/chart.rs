//! The chart: each row's speed-up over its peer, on a logarithmic axis.

use anyhow::{Result, ensure};
use svg::Document;
use svg::node::element::{Circle, Line, Rectangle, Text, Title};

use super::report::{Group, Row};
use crate::console::plain;

const WIDTH: f64 = 820.0;
const LEFT: f64 = 235.0;
const RIGHT: f64 = WIDTH - 75.0;
const TOP: f64 = 70.0;
const LINE_HEIGHT: f64 = 20.0;

const INK: &str = "#24292f";
const GRID: &str = "#d8dee4";
const FASTER: &str = "#0969da";
const SLOWER: &str = "#d1600a";

pub fn draw(rows: &[Row]) -> Result<Document> {
    let groups = Group::speedups(rows);
    ensure!(!groups.is_empty(), "the chart shows speed-ups, and no row has a peer");
    let octaves = groups.iter().flat_map(|group| &group.figures).map(|(_, speedup)| speedup.log2());
    let low = octaves.clone().fold(-1.0, f64::min).floor().max(-20.0);
    let high = octaves.fold(1.0, f64::max).ceil().min(20.0);
    let x = |speedup: f64| (LEFT + (speedup.log2() - low) / (high - low) * (RIGHT - LEFT)).round();
    let bottom = TOP + LINE_HEIGHT * groups.len() as f64;

    let heading = "warpsmith's speed-up: one dot per benchmark row, and their geometric mean";
    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, bottom + 15.0))
        .set("font-family", "system-ui, sans-serif")
        .set("font-size", 13)
        .set("fill", INK)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(label(heading, WIDTH / 2.0, 22.0, "middle").set("font-size", 15));
    for octave in low as i32..=high as i32 {
        let speedup = 2f64.powi(octave);
        let colour = if octave == 0 { INK } else { GRID };
        chart = chart.add(line([x(speedup), TOP - 5.0], [x(speedup), bottom], colour)).add(label(
            &format!("{speedup}x"),
            x(speedup),
            TOP - 16.0,
            "middle",
        ));
    }
    for (index, group) in groups.iter().enumerate() {
        let (y, mean) = (TOP + LINE_HEIGHT * (index as f64 + 0.5), group.geometric_mean());
        chart = chart
            .add(label(&group.title, LEFT - 14.0, y, "end"))
            .add(label(&format!("{mean:.2}x"), WIDTH - 15.0, y, "end").set("font-weight", "bold"));
        for &(row, speedup) in &group.figures {
            let dot = Circle::new().set("cx", x(speedup)).set("cy", y).set("r", 4.5);
            let dot = dot.set("fill", if speedup < 1.0 { SLOWER } else { FASTER });
            let tooltip = Title::new(plain(format!("{} {}: {speedup:.2}x", row.name, row.dtype)));
            chart = chart.add(dot.set("fill-opacity", 0.55).add(tooltip));
        }
        chart = chart.add(line([x(mean), y - 8.0], [x(mean), y + 8.0], INK).set("stroke-width", 2));
    }
    Ok(chart)
}

fn label(text: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(plain(text)).set("x", x).set("y", y + 4.0).set("text-anchor", anchor)
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) -> Line {
    Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2).set("stroke", colour)
}
