//! Namespaces by groups of Nodes, small enough to take in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use podfence_policy::{Demand, Policy};
use serde::Serialize;

use super::{
    Hole, HoleKind,
    groups::GroupId,
    search::{ByNamespace, Search, in_words},
};

/// With more groups than this, the columns say whose Nodes they are, as each row sees it.
const MOST_COLUMNS: usize = 8;
const RELATIVE: [&str; 3] = ["its own pools", "others' exclusive pools", "other Nodes"];

/// Rows with the same cells, and the same causes for their holes, are folded.
#[derive(Serialize)]
pub struct Grid {
    /// The ids of the groups, or whose Nodes they are.
    pub columns: Vec<String>,
    /// Those with holes first.
    pub rows: Vec<Row>,
}

/// Namespaces with the same cells.
#[derive(Serialize)]
pub struct Row {
    /// Their names.
    pub namespaces: Vec<String>,
    /// One for each column.
    pub cells: Vec<Cell>,
    /// For each cell that has any, the position of a hole of the first namespace.
    pub holes: Vec<Option<usize>>,
    /// For each cell, the positions of that namespace's holes there, one for each cause.
    #[serde(rename = "holesByCause")]
    pub holes_by_cause: Vec<Vec<usize>>,
}

/// The worst that holds for any Node of a column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    /// It reaches none.
    Closed,
    /// It reaches some, as it may.
    Reached,
    /// Through an accepted exception.
    Accepted,
    /// Through a hole.
    Hole,
}

pub fn draw<'a>(
    search: &Search<'a>,
    policy: &'a Policy,
    reached: &ByNamespace<'a>,
    all_holes: &[Hole],
) -> Result<Grid, String> {
    let is_relative = search.groups.examples.len() > MOST_COLUMNS;
    let columns: Vec<_> = match is_relative {
        true => RELATIVE.map(String::from).into(),
        false => (0..search.groups.examples.len()).map(|group| GroupId(group).to_string()).collect(),
    };
    let mut holes_of = HashMap::<_, Vec<_>>::new();
    all_holes
        .iter()
        .enumerate()
        .for_each(|(position, hole)| holes_of.entry(hole.namespace.as_str()).or_default().push(position));
    let mut rows = BTreeMap::<_, Row>::new();
    for (name, groups) in reached {
        let rules = policy.rules_of(name, search.question.namespaces);
        let own = rules.own_pools().map_err(in_words)?;
        let demands: Vec<_> =
            own.iter().filter_map(|own| own.pool()).map(Demand::of_pool).filter(|it| !it.is_empty()).collect();
        let own_holes = holes_of.remove(name).unwrap_or_default();
        let mut hole_at =
            Vec::from_iter(own_holes.iter().flat_map(|it| all_holes[*it].node_groups.iter().map(|id| (id.0, *it))));
        hole_at.sort_unstable();
        let mut hole_at = hole_at.into_iter().peekable();
        let mut cells = vec![(Cell::Closed, None); columns.len()];
        let mut by_cause = vec![BTreeMap::new(); columns.len()];
        for group in groups.keys() {
            let node = &search.groups.examples[*group];
            let is_own = || {
                demands.iter().any(|it| node.meets(it))
                    || own.iter().flat_map(|it| it.taints()).any(|it| node.taints.contains(it))
            };
            let hole = hole_at.next_if(|(at, _)| at == group).map(|(_, hole)| hole);
            let column = match hole {
                _ if !is_relative => *group,
                Some(hole) if all_holes[hole].kind == HoleKind::Intrusion => 1,
                _ if is_own() => 0,
                _ => 2,
            };
            let cell =
                hole.map_or(Cell::Reached, |it| if all_holes[it].accepted { Cell::Accepted } else { Cell::Hole });
            if let Some(hole) = hole {
                by_cause[column].entry((all_holes[hole].kind, &all_holes[hole].cause)).or_insert(hole);
            }
            if cell > cells[column].0 {
                cells[column] = (cell, hole);
            }
        }
        let (cells, holes): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        let holes_by_cause = by_cause.into_iter().map(|holes| holes.into_values().collect()).collect();
        let causes = BTreeSet::from_iter(own_holes.iter().map(|it| (all_holes[*it].kind, &all_holes[*it].cause)));
        rows.entry((cells.clone(), causes))
            .or_insert(Row { namespaces: Vec::new(), cells, holes, holes_by_cause })
            .namespaces
            .push((*name).into());
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| (std::cmp::Reverse(row.cells.iter().max().copied()), row.namespaces[0].clone()));
    Ok(Grid { columns, rows })
}
