//! What is made from what.

mod layout;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use maud::{Markup, html};
use weir_core::Result;
use weir_engine::Session;
use weir_lineage::{Flow, Node, NodeKind, Relation};

use self::layout::{Layout, Place, layout};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;
use crate::wording::percent;

const MOST_FLOWS: usize = 200;
const NAME_CHARACTERS: usize = 17;
/// Of a node, and from one to the next.
const WIDTH: usize = 176;
const HEIGHT: usize = 46;
const ACROSS: usize = 226;
const DOWN: usize = 64;

async fn flows_and_purity(session: &Session) -> Result<(weir_engine::Lineage, Vec<Row>)> {
    tokio::try_join!(session.lineage(), select(session, "select * from system.purity".to_owned()))
}

pub async fn graph(visit: Arc<Visit>) -> Result<Reply> {
    let (lineage, purity) = flows_and_purity(&visit.session).await?;
    let urgent = purity.iter().filter(|it| it.number("priority") > Some(0.0)).take(10);
    let row = |it: &Row| {
        html! {
            td { (named_link(&it.text("kind"), &it.text("dataset"))) }
            td { (it.text("owner")) }
            td.number { (score(it.number("score"))) }
            (count_cell(it.count("downstream")))
        }
    };
    let body = html! {
        @for warning in &lineage.warnings { p.notice.caution { (prose(warning)) } }
        @if lineage.flows.len() > MOST_FLOWS {
            p.notice { "These are the first " (MOST_FLOWS) " of " (lineage.flows.len()) " flows. Each stream's page shows its own." }
        }
        div.card {
            @if lineage.flows.is_empty() { (empty("Nothing is made from anything yet. Start a pipeline, and it shows here.")) } @else {
                (drawing(lineage.flows.iter().collect(), &purity))
                div.legend {
                    span.good { "lowest score from 99.9%" } span.caution { "from 95%" } span.bad { "lower" } span { "not scored" }
                    "A larger dot has more made from it. Dashed lines are context and references."
                }
            }
        }
        (card("What to fix first", table(head("Dataset|Owner|#Lowest score|#Datasets made from it"), urgent.map(row), "No dataset has lost any score.")))
    };
    Page::new("Lineage", body).with_lede(plain("What is made from what.")).reply()
}

/// The flows into and out of a stream, if it has any.
pub async fn neighbourhood(session: &Session, stream: &str) -> Result<Option<Markup>> {
    let ((lineage, purity), node) = (flows_and_purity(session).await?, NodeKind::Stream.named(stream));
    let flows: Vec<_> = lineage.flows.iter().filter(|it| it.source == node || it.target == node).collect();
    Ok((!flows.is_empty()).then(|| drawing(flows, &purity)))
}

fn corner((column, row): Place) -> (usize, usize) {
    (column * ACROSS + 2, row * DOWN + 2)
}

fn drawing(mut flows: Vec<&Flow>, purity: &[Row]) -> Markup {
    flows.retain(|flow| flow.source != flow.target);
    flows.sort_by_key(|flow| match flow.relation {
        Relation::Rows | Relation::Delivery => 0,
        Relation::Context | Relation::Reference => 1,
        Relation::Attributes => 2,
    });
    flows.truncate(MOST_FLOWS);
    let mut nodes = IndexSet::new();
    let edges: Vec<_> =
        flows.iter().map(|it| (nodes.insert_full(&it.source).0, nodes.insert_full(&it.target).0)).collect();
    let Layout { places, routes } = layout(nodes.len(), &edges);
    let (width, height) = places.iter().map(|it| corner(*it)).fold((0, 0), |(x, y), it| (it.0.max(x), it.1.max(y)));
    let (width, height) = (width + WIDTH + 2, height + HEIGHT + DOWN / 2);
    let purity: HashMap<_, _> = purity.iter().map(|it| ((it.text("kind"), it.text("dataset")), it)).collect();
    html! {
        div.scroll {
            svg.graph .wide[width > 7 * ACROSS] width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } role="group" aria-label="Lineage" {
                marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for (flow, route) in flows.iter().zip(&routes) {
                    path.aside[matches!(flow.relation, Relation::Context | Relation::Reference)] marker-end="url(#arrow)" d=(curve(route.iter().map(|it| places[*it]).collect())) {
                        title { (spelt(flow.relation)) @if let Some(through) = &flow.through { ", through " (through.name) } }
                    }
                }
                @for (node, place) in nodes.iter().zip(&places) {
                    (boxed(node, *place, purity.get(&(node.kind.name().to_owned(), node.name.clone())).copied()))
                }
            }
        }
    }
}

fn curve(route: Vec<Place>) -> String {
    let middle = |place: Place| (corner(place).0, corner(place).1 + HEIGHT / 2);
    let bend = (ACROSS - WIDTH) / 2;
    let step = |pair: &[Place]| {
        let ((from_x, from_y), (x, y)) = (middle(pair[0]), middle(pair[1]));
        if from_x < x {
            return format!("H{}C{middle} {from_y} {middle} {y} {x} {y}", from_x + WIDTH, middle = x - bend);
        }
        // Backwards, it passes under the nodes.
        let (under, end) = (from_y.max(y) + DOWN / 2, x + WIDTH / 2);
        format!("M{} {}V{under}H{end}V{}", from_x + WIDTH / 2, from_y + HEIGHT / 2, y + HEIGHT / 2)
    };
    let (x, y) = middle(route[0]);
    format!("M{} {y}{}", x + WIDTH, route.windows(2).map(step).collect::<String>())
}

fn boxed(node: &Node, place: Place, purity: Option<&Row>) -> Markup {
    let ((x, y), score) = (corner(place), purity.and_then(|it| it.number("score")));
    let radius = (3.0 + 2.0 * (purity.map_or(0, |it| it.count("downstream")) as f64).sqrt()).min(11.0);
    let name = node.name.strip_prefix("entities.").filter(|_| node.kind == NodeKind::Entities).unwrap_or(&node.name);
    html! {
        a href=[links::named(node.kind.name(), &node.name)] class=(score_tone(score)) {
            title { (node.name) }
            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
            circle cx=(x + 16) cy=(y + HEIGHT / 2) r=(format!("{radius:.1}")) {}
            text.name x=(x + 32) y=(y + 20) {
                (name.chars().take(NAME_CHARACTERS).collect::<String>()) @if name.chars().count() > NAME_CHARACTERS { "…" }
            }
            text x=(x + 32) y=(y + 35) { (node.kind.name()) @if let Some(score) = score { " · " (percent(score)) } }
        }
    }
}
