//! How a client file says which element lies in which slot: by a layout, or by a list where there is none.

use std::sync::Arc;

use ringfold_dialects::tiles::{Layout, PADDING};
use ringfold_plan::{Feed, Output, Tile};
use serde::{Deserialize, Serialize};

/// The most slots in the ciphertexts of one result, and the most ciphertexts of all.
const MAX_RESULT_SLOTS: usize = 1 << 28;
pub(crate) const MAX_RESULT_TILES: usize = 1 << 20;
/// The most slots of all results that list their elements, whose tables a client holds.
pub(crate) const MAX_LISTED_SLOTS: usize = 1 << 26;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FeedRecord {
    argument: usize,
    pub(crate) depth: usize,
    /// The element in each slot, or -1. A public argument has neither this nor a tile.
    table: Option<Vec<i32>>,
    /// A layout, and the index of a tile of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tile: Option<(String, usize)>,
}

impl FeedRecord {
    pub(crate) fn of((feed, &depth): (&Feed, &usize)) -> Self {
        let (table, tile) = match &feed.tile {
            Some(Tile::Listed(table)) => (Some(table.iter().map(|&at| at as i32).collect()), None),
            Some(Tile::Of(layout, index)) => (None, Some((layout.to_string(), *index))),
            None => (None, None),
        };
        Self { argument: feed.argument, depth, table, tile }
    }

    /// The feed, for arguments of these `shapes`. Only the first `inputs` of them may travel in the clear.
    pub(crate) fn checked(
        self,
        shapes: &[Vec<usize>],
        inputs: usize,
    ) -> Result<Feed, &'static str> {
        let shape = shapes.get(self.argument).ok_or("a feed has no argument")?;
        let elements: usize = shape.iter().product();
        let tile = match (self.table, self.tile) {
            (None, None) if self.argument >= inputs => {
                return Err("a result of its prologue would be sent in the clear");
            }
            (None, None) => None,
            (Some(table), None) if table.is_empty() => {
                return Err("a table does not fit the slots");
            }
            (Some(table), None) => {
                if !table.iter().all(|&at| (-1..elements as i64).contains(&i64::from(at))) {
                    return Err("a table points past its argument");
                }
                Some(Tile::Listed(table.into_iter().map(|at| at as u32).collect()))
            }
            (table, Some((layout, index))) => {
                let fits = |it: &Layout| {
                    table.is_none() && it.elements() == elements && index < it.tiles()
                };
                let layout = layout.parse().ok().filter(fits);
                Some(Tile::Of(
                    Arc::new(layout.ok_or("the layout of an argument is not valid")?),
                    index,
                ))
            }
        };
        Ok(Feed { argument: self.argument, tile })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OutputRecord {
    pub(crate) shape: Vec<usize>,
    /// The period, and for each element `tile * period + slot`. A public result has neither this nor tiles.
    layout: Option<(usize, Vec<u32>)>,
    /// A layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tiles: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    label: bool,
}

impl OutputRecord {
    pub(crate) fn of(output: &Output) -> Self {
        let bare =
            Self { shape: output.shape.clone(), layout: None, tiles: None, label: output.is_label };
        match output.tiles.as_deref() {
            None | Some([]) => bare,
            Some([Tile::Of(layout, _), ..]) => Self { tiles: Some(layout.to_string()), ..bare },
            Some(tiles) => {
                let mut positions = vec![0; output.shape.iter().product()];
                let slots = tiles.iter().flat_map(|tile| tile.table().into_owned()).zip(0..);
                slots
                    .filter(|it| it.0 != PADDING)
                    .for_each(|(at, slot)| positions[at as usize] = slot);
                Self { layout: Some((tiles[0].period(), positions)), ..bare }
            }
        }
    }

    /// The result, if its elements have a slot each in tiles whose period `fits`. A list takes its slots from `room`.
    pub(crate) fn checked(self, fits: impl Fn(usize) -> bool, room: &mut usize) -> Option<Output> {
        let elements: usize = self.shape.iter().product();
        let is_sized = |tiles: usize, period: usize| {
            fits(period) && tiles <= MAX_RESULT_TILES && tiles <= MAX_RESULT_SLOTS / period
        };
        let tiles = match (self.layout, self.tiles) {
            (None, None) => None,
            (None, Some(layout)) => {
                let fits =
                    |it: &Layout| it.elements() == elements && is_sized(it.tiles(), it.period());
                Some(Tile::all(&layout.parse().ok().filter(fits)?))
            }
            (Some((period, positions)), None) => {
                let tiles = (*positions.iter().max()? as usize).checked_div(period)? + 1;
                let is_valid =
                    period.is_power_of_two() && positions.len() == elements && tiles <= elements;
                (is_valid && is_sized(tiles, period)).then_some(())?;
                *room = room.checked_sub(tiles * period)?;
                let mut table = vec![PADDING; tiles * period];
                for (&position, element) in positions.iter().zip(0..) {
                    (std::mem::replace(&mut table[position as usize], element) == PADDING)
                        .then_some(())?;
                }
                Some(table.chunks(period).map(|tile| Tile::Listed(tile.into())).collect())
            }
            (Some(_), Some(_)) => return None,
        };
        Some(Output { shape: self.shape, is_label: self.label && tiles.is_some(), tiles })
    }
}
