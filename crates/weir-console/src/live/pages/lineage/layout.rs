//! Places the nodes of a graph in columns, so that its edges run from left to right and seldom cross.

/// A column, and a row in it.
pub type Place = (usize, usize);

pub struct Layout {
    /// Of the nodes, and then of the bends.
    pub places: Vec<Place>,
    /// For each edge, the places that it passes, by index. It has a bend in each column that it skips.
    pub routes: Vec<Vec<usize>>,
}

/// Earlier edges count for more: one that would close a cycle runs backwards.
pub fn layout(nodes: usize, edges: &[(usize, usize)]) -> Layout {
    let mut columns = columns(nodes, edges);
    let mut route = |&(from, to): &(usize, usize)| {
        let (skipped, first_bend) = (columns[from] + 1..columns[to], columns.len());
        columns.extend(skipped);
        [from].into_iter().chain(first_bend..columns.len()).chain([to]).collect()
    };
    let routes: Vec<Vec<_>> = edges.iter().map(&mut route).collect();

    let mut neighbours = vec![Vec::new(); columns.len()];
    for pair in routes.iter().flat_map(|route| route.windows(2)) {
        neighbours[pair[0]].push(pair[1]);
        neighbours[pair[1]].push(pair[0]);
    }
    let mut members = vec![Vec::new(); columns.iter().max().map_or(0, |last| last + 1)];
    let mut rows: Vec<_> = columns
        .iter()
        .enumerate()
        .map(|(node, column)| {
            members[*column].push(node);
            members[*column].len() - 1
        })
        .collect();
    // Each sweep sorts a column by where its nodes' neighbours are in the column before it.
    for is_forward in [true, false, true, false, true] {
        for step in 1..members.len() {
            let column = if is_forward { step } else { members.len() - 1 - step };
            let settled = if is_forward { column - 1 } else { column + 1 };
            members[column].sort_by_cached_key(|node| {
                let near: Vec<_> =
                    neighbours[*node].iter().filter(|it| columns[**it] == settled).map(|it| rows[*it]).collect();
                (near.iter().sum::<usize>() * 100).checked_div(near.len()).unwrap_or(rows[*node] * 100)
            });
            members[column].iter().enumerate().for_each(|(row, node)| rows[*node] = row);
        }
    }
    Layout { places: columns.into_iter().zip(rows).collect(), routes }
}

/// Each node goes one column further than the furthest that leads to it.
fn columns(nodes: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut targets, mut columns) = (vec![Vec::new(); nodes], vec![0; nodes]);
    for &(from, to) in edges {
        if reaches(&targets, to, from) {
            continue;
        }
        targets[from].push(to);
        let mut pushed = vec![(to, columns[from] + 1)];
        while let Some((node, column)) = pushed.pop() {
            if columns[node] < column {
                columns[node] = column;
                pushed.extend(targets[node].iter().map(|next| (*next, column + 1)));
            }
        }
    }
    columns
}

fn reaches(targets: &[Vec<usize>], from: usize, wanted: usize) -> bool {
    let (mut waiting, mut is_seen) = (vec![from], vec![false; targets.len()]);
    while let Some(node) = waiting.pop() {
        if !std::mem::replace(&mut is_seen[node], true) {
            waiting.extend(&targets[node]);
        }
    }
    is_seen[wanted]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_run_forward_and_round_the_nodes_between() {
        let Layout { places, routes } = layout(3, &[(1, 2), (0, 1), (0, 2), (2, 0)]);
        assert_eq!(places, [(0, 0), (1, 0), (2, 0), (1, 1)]);
        assert_eq!(routes, [vec![1, 2], vec![0, 1], vec![0, 3, 2], vec![2, 0]]);
    }

    #[test]
    fn edges_that_need_not_cross_do_not() {
        let Layout { places, .. } = layout(4, &[(0, 3), (1, 2)]);
        assert_eq!([places[0].1, places[1].1], [places[3].1, places[2].1]);
    }
}
