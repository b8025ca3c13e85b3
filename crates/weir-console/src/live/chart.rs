//! Values over time, as SVG. Places are shares of the plot, so it fits any width and its text keeps its size.

use std::ops::Range;

use maud::{Markup, html};
use weir_core::clock::{self, MICROS_PER_SECOND};

use super::widgets::{figure, utc};

/// The style sheet has a colour for each.
pub const MOST_LINES: usize = 6;
const DAY: i64 = 86_400;

pub struct Line {
    pub name: String,
    /// Times and values, in order.
    pub points: Vec<(i64, f64)>,
}

pub struct Mark {
    pub at: i64,
    pub value: f64,
    pub tone: &'static str,
    pub remark: String,
}

#[derive(Default)]
pub struct Chart {
    /// By default, that of the points.
    pub times: Option<Range<i64>>,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
    /// Shaded. No line crosses one.
    pub gaps: Vec<Range<i64>>,
    /// Drawn where they are near enough to the values not to flatten them.
    pub limits: Vec<(&'static str, f64)>,
    pub unit: &'static str,
    /// Dragging over it loads the page with `from` and `to`.
    pub zooms: bool,
}

/// From the least value to the greatest.
#[derive(Clone, Copy)]
struct Scale(f64, f64);

impl Scale {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let room = if low < high { 0.0 } else { (low.abs() / 100.0).max(1e-9) };
        Self(low - room, high + room)
    }

    /// In percent. Halving keeps the widest range finite.
    fn place(self, value: f64) -> f64 {
        (value / 2.0 - self.0 / 2.0) / (self.1 / 2.0 - self.0 / 2.0) * 100.0
    }

    fn multiples(self, step: f64) -> impl Iterator<Item = f64> {
        let first = (self.0 / step).ceil();
        (0..12).map(move |index| (first + f64::from(index)) * step).take_while(move |it| *it <= self.1)
    }

    fn round_values(self) -> impl Iterator<Item = f64> {
        let rough = self.1 / 5.0 - self.0 / 5.0;
        let power = 10_f64.powf(rough.log10().floor());
        self.multiples([1.0, 2.0, 5.0].into_iter().find(|it| it * power >= rough).unwrap_or(10.0) * power)
    }

    fn round_times(self) -> impl Iterator<Item = (f64, String)> {
        const STEPS: [i64; 14] = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];
        let rough = (self.1 - self.0) as i64 / MICROS_PER_SECOND / 7;
        let step = STEPS.into_iter().find(|step| *step >= rough).unwrap_or((rough / DAY + 1) * DAY);
        let pattern = match step {
            ..60 => "%T",
            60..10_800 => "%R",
            10_800..DAY => "%-d %b %R",
            _ => "%F",
        };
        self.multiples((step * MICROS_PER_SECOND) as f64).map(move |at| (at, utc(at as i64, pattern)))
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

/// Leaves a margin above and below.
fn height(values: Scale, value: f64) -> f64 {
    95.0 - values.place(value) * 0.9
}

/// Each stretch starts with a dot, so that a point on its own shows.
fn path(points: &[(i64, f64)], gaps: &[Range<i64>], times: Scale, values: Scale) -> String {
    let step = |(index, (at, value)): (usize, &(i64, f64))| {
        let place = format!("{:.2} {:.2}", times.place(*at as f64), height(values, *value));
        let is_joined = index > 0 && !gaps.iter().any(|gap| points[index - 1].0 <= gap.start && gap.end <= *at);
        if is_joined { format!("L{place}") } else { format!("M{place}h0") }
    };
    points.iter().enumerate().map(step).collect()
}

impl Chart {
    pub fn draw(&self, label: &str) -> Markup {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let times = match &self.times {
            Some(times) => Scale(times.start as f64, times.end as f64),
            None => match Scale::of(points().map(|(at, _)| *at as f64)) {
                _ if let Some((only, _)) = points().next().filter(|first| points().all(|it| it.0 == first.0)) => {
                    Scale(*only as f64 - 6e7, *only as f64 + 6e7)
                }
                times => times,
            },
        };
        let own = Scale::of(points().map(|(_, value)| *value).chain(self.marks.iter().map(|mark| mark.value)));
        let limits: Vec<_> = self.limits.iter().filter(|(_, it)| (-30.0..130.0).contains(&own.place(*it))).collect();
        let values = Scale::of([own.0, own.1].into_iter().chain(limits.iter().map(|(_, value)| *value)));
        let (x, y) = (|at: i64| times.place(at as f64), |value| percent(height(values, value)));
        let bound = |at: f64| self.zooms.then(|| clock::to_rfc3339(at as i64));
        html! {
            figure.chart {
                svg role="img" aria-label=(label) data-from=[bound(times.0)] data-to=[bound(times.1)] {
                    @for gap in &self.gaps {
                        rect.gap x=(percent(x(gap.start))) width=(percent(x(gap.end) - x(gap.start))) height="100%" {
                            title { "No readings from " (utc(gap.start, "%F %T")) " to " (utc(gap.end, "%F %T")) }
                        }
                    }
                    @for value in values.round_values() {
                        line.rule x2="100%" y1=(y(value)) y2=(y(value)) {}
                        text x="-8" y=(y(value)) dy="4" text-anchor="end" { (figure(value)) (self.unit) }
                    }
                    @for (at, label) in times.round_times() {
                        text x=(percent(times.place(at))) y="100%" dy="18" text-anchor="middle" { (label) }
                    }
                    @for (index, (name, value)) in limits.into_iter().enumerate() {
                        line.limit x2="100%" y1=(y(*value)) y2=(y(*value)) {}
                        // Apart, since two limits can be close.
                        text x=(percent(0.5 + 14.0 * index as f64)) y=(y(*value)) dy="-4" { (name) }
                    }
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                        @for (index, line) in self.lines.iter().enumerate() {
                            path.line.{ "hue" (index) }.sparse[line.points.len() == 1] d=(path(&line.points, &self.gaps, times, values)) {}
                        }
                    }
                    @for mark in &self.marks {
                        circle class=(mark.tone) cx=(percent(x(mark.at))) cy=(y(mark.value)) r="3" { title { (mark.remark) } }
                    }
                }
                @if self.lines.len() > 1 {
                    figcaption.legend { @for (index, line) in self.lines.iter().enumerate() { span class={ "hue" (index) } { (line.name) } } }
                }
            }
        }
    }
}

/// A trend, as small as a word.
pub fn sparkline(points: &[(i64, f64)]) -> Markup {
    let (times, values) = (Scale::of(points.iter().map(|it| it.0 as f64)), Scale::of(points.iter().map(|it| it.1)));
    html! {
        @if points.len() > 1 {
            svg.sparkline viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true" {
                path.line.hue0 d=(path(points, &[], times, values)) {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_at_a_gap() {
        let (points, gap) = ([(0, 0.0), (1, 1.0), (9, 1.0), (10, 0.0)], 1..9);
        let drawn = path(&points, &[gap], Scale(0.0, 10.0), Scale(0.0, 1.0));
        assert_eq!(drawn, "M0.00 95.00h0L10.00 5.00M90.00 5.00h0L100.00 95.00");
    }

    #[test]
    fn any_values_have_a_place() {
        for values in [[0.0, 0.0], [f64::MIN, f64::MAX], [3.5e-12, 3.6e-12]] {
            let lines = vec![Line { name: String::new(), points: values.map(|value| (7, value)).into() }];
            let drawn = Chart { lines, ..Chart::default() }.draw("").into_string();
            assert!(!drawn.contains("NaN") && !drawn.contains("inf"), "{drawn}");
        }
    }
}
