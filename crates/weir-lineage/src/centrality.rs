//! How central each dataset is among those that are made from each other, normalised as networkx does for directed
//! graphs. One search from each dataset gives all the figures (Brandes, 2001).

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Graph, Node};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Centrality {
    pub degree: f64,
    pub betweenness: f64,
    pub closeness: f64,
    /// How many datasets are made from it, directly or not.
    pub downstream: u64,
}

/// Of one dataset, over the searches so far.
#[derive(Clone, Copy, Default)]
struct Sums {
    between: f64,
    ancestors: u64,
    distances: u64,
    descendants: u64,
}

/// Of one dataset, in one search.
#[derive(Clone, Copy, Default)]
struct Visit {
    /// One more than its distance, and 0 while it is not reached.
    level: u32,
    shortest_paths: f64,
    dependency: f64,
}

fn search(made: &[Vec<u32>], sources: impl Iterator<Item = usize>) -> Vec<Sums> {
    let (mut sums, mut visits, mut order) =
        (vec![Sums::default(); made.len()], vec![Visit::default(); made.len()], Vec::new());
    for source in sources {
        visits[source] = Visit { level: 1, shortest_paths: 1.0, dependency: 0.0 };
        order.push(source);
        let mut next = 0;
        while let Some(&from) = order.get(next) {
            let Visit { level, shortest_paths, .. } = visits[from];
            for &to in &made[from] {
                let visit = &mut visits[to as usize];
                if visit.level == 0 {
                    visit.level = level + 1;
                    order.push(to as usize);
                }
                if visit.level == level + 1 {
                    visit.shortest_paths += shortest_paths;
                }
            }
            next += 1;
        }
        for &from in order[1..].iter().rev() {
            let Visit { level, shortest_paths, .. } = visits[from];
            let later = made[from].iter().map(|to| &visits[*to as usize]).filter(|it| it.level == level + 1);
            let dependency = later.map(|it| shortest_paths / it.shortest_paths * (1.0 + it.dependency)).sum();
            let sum = &mut sums[from];
            (visits[from].dependency, sum.between) = (dependency, sum.between + dependency);
            (sum.ancestors, sum.distances) = (sum.ancestors + 1, sum.distances + u64::from(level - 1));
        }
        sums[source].descendants = order.len() as u64 - 1;
        order.drain(..).for_each(|node| visits[node] = Visit::default());
    }
    sums
}

fn centralities(made: &[Vec<u32>]) -> Vec<Centrality> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let parts: Vec<_> = std::thread::scope(|scope| {
        let share = |first: usize| scope.spawn(move || search(made, (first..made.len()).step_by(threads)));
        let running: Vec<_> = (0..threads).map(share).collect();
        running.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    let mut degrees: Vec<_> = made.iter().map(Vec::len).collect();
    made.iter().flatten().for_each(|to| degrees[*to as usize] += 1);
    let (others, share) =
        (made.len() as f64 - 1.0, |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 });
    let of_dataset = |(place, degree): (usize, usize)| {
        let total = |figure: fn(&Sums) -> f64| parts.iter().map(|part| figure(&part[place])).sum::<f64>();
        let ancestors = total(|it| it.ancestors as f64);
        Centrality {
            degree: if others > 0.0 { degree as f64 / others } else { 1.0 },
            betweenness: share(total(|it| it.between), others * (others - 1.0)),
            closeness: share(ancestors, total(|it| it.distances as f64)) * share(ancestors, others),
            downstream: total(|it| it.descendants as f64) as u64,
        }
    };
    degrees.into_iter().enumerate().map(of_dataset).collect()
}

impl Graph {
    pub fn centralities(&self) -> Vec<(&Node, Centrality)> {
        let (datasets, made) = self.datasets();
        datasets.into_iter().zip(centralities(&made)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_shortest_paths_share_their_weight_and_a_cycle_ends() {
        let found = centralities(&[vec![1, 2], vec![3], vec![3], vec![0]]);
        let expected = Centrality { degree: 2.0 / 3.0, betweenness: 0.5 / 6.0, closeness: 0.5, downstream: 3 };
        assert_eq!((found[1], found[0].betweenness), (expected, 4.0 / 6.0));
        assert_eq!(centralities(&[]), []);
    }

    #[test]
    fn ten_thousand_datasets_in_layers_are_all_counted() {
        let next_layer = |place: u32| [0, 1].map(|step| (place / 1000 + 1) * 1000 + (place * 2 + step) % 1000);
        let made: Vec<Vec<_>> =
            (0..10_000).map(|it| next_layer(it).into_iter().filter(|to| *to < 10_000).collect()).collect();
        let found = centralities(&made);
        assert_eq!([0, 8000, 9999].map(|place| found[place].downstream), [1022, 2, 0]);
    }
}
