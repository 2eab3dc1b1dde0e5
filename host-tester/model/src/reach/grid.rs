//! Namespaces by groups of Nodes, small enough to take in.

use std::collections::{BTreeMap, HashMap};

use podfence_policy::{Demand, Policy};
use serde::Serialize;

use super::{
    Hole, groups,
    search::{ByNamespace, Search, in_words},
};
use crate::Owners;

/// With more groups than this, the columns say whose Nodes they are, as each row sees it.
const MOST_COLUMNS: usize = 8;
const RELATIVE: [&str; 3] = ["its own pools", "others' exclusive pools", "other Nodes"];

/// Alike rows are folded.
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
    owners: &Owners<'a>,
    reached: &ByNamespace<'a>,
    holes: &[Hole],
) -> Result<Grid, String> {
    let is_relative = search.groups.examples.len() > MOST_COLUMNS;
    let columns: Vec<_> = match is_relative {
        true => RELATIVE.map(String::from).into(),
        false => (0..search.groups.examples.len()).map(groups::id).collect(),
    };
    let mut hole_at = HashMap::new();
    for (position, hole) in holes.iter().enumerate() {
        hole_at.extend(hole.node_groups.iter().map(|id| ((hole.namespace.as_str(), id.clone()), position)));
    }
    let mut rows = BTreeMap::<_, Row>::new();
    for (name, groups) in reached {
        let rules = policy.rules_of(name, search.question.namespaces);
        let own = rules.own_pools().map_err(in_words)?;
        let demands: Vec<_> =
            own.iter().filter_map(|own| own.pool()).map(Demand::of_pool).filter(|it| !it.is_empty()).collect();
        let mut cells = vec![(Cell::Closed, None); columns.len()];
        for group in groups.keys() {
            let node = &search.groups.examples[*group];
            let is_own = || {
                demands.iter().any(|it| node.meets(it))
                    || own.iter().flat_map(|it| it.taints()).any(|it| node.taints.contains(it))
            };
            let column = match owners.foreign_owner(&rules, node) {
                _ if !is_relative => *group,
                Some(_) => 1,
                None if is_own() => 0,
                None => 2,
            };
            let hole = hole_at.get(&(*name, groups::id(*group))).copied();
            let cell = hole.map_or(Cell::Reached, |it| if holes[it].accepted { Cell::Accepted } else { Cell::Hole });
            if cell > cells[column].0 {
                cells[column] = (cell, hole);
            }
        }
        let (cells, holes): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        rows.entry(cells.clone())
            .or_insert(Row { namespaces: Vec::new(), cells, holes })
            .namespaces
            .push((*name).into());
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| (std::cmp::Reverse(row.cells.iter().max().copied()), row.namespaces[0].clone()));
    Ok(Grid { columns, rows })
}
