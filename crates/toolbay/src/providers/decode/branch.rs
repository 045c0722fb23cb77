//! Finds the branch of a union that a value was written for.

use std::ptr;

use super::{Walk, is_pair_list, pair_value, positions, step};
use crate::{
    Error, Result,
    json::Node,
    providers::shape::{Presence, Shape, Typed, Types},
};

// How badly a value misses a shape. A near miss is something that the tool itself may take.
// A wrong tag outweighs all else, since a tag is how the model names a branch.
const NEAR_MISS: u64 = 1;
const MISFIT: u64 = 1 << 16;
const WRONG_TAG: u64 = 1 << 32;
const WRONG_TYPE_OF_BRANCH: u64 = 1 << 48;

impl Walk<'_> {
    /// The first branch that the value fits, or else the one that it misses least.
    pub fn closest<'b>(
        &mut self,
        branches: &'b [Shape],
        node: &Node<'_>,
        steps: usize,
    ) -> Result<Option<(u64, &'b Shape)>> {
        let mut best: Option<(u64, &Shape)> = None;
        for branch in branches {
            let misfit = self.misfit(branch, node, steps)?;
            if best.is_none_or(|(least, _)| misfit < least) {
                best = Some((misfit, branch));
            }
            if misfit == 0 {
                break;
            }
        }
        Ok(best)
    }

    /// Whether any branch of a shape is for values of this one's type.
    pub fn takes_type_of(&mut self, shape: &Shape, node: &Node<'_>, steps: usize) -> Result<bool> {
        Ok(self.misfit(shape, node, steps)? < WRONG_TYPE_OF_BRANCH)
    }

    /// Zero if the value has the structure of the exported schema.
    fn misfit(&mut self, shape: &Shape, node: &Node<'_>, steps: usize) -> Result<u64> {
        let steps = step(steps)?;
        match shape {
            Shape::Any => Ok(0),
            Shape::Union(branches) => Ok(self.closest(branches, node, steps)?.map_or(0, |(misfit, _)| misfit)),
            Shape::Typed(typed) => self.typed_misfit(typed, node, steps),
            Shape::Ref(index) => {
                let key = (*index, ptr::from_ref(node).addr());
                if let Some(known) = self.misfits.get(&key) {
                    return Ok(*known);
                }
                let misfit = self.misfit(self.definitions.get(index).unwrap_or(&Shape::Any), node, steps)?;
                self.misfits.insert(key, misfit);
                Ok(misfit)
            }
        }
    }

    fn typed_misfit(&mut self, typed: &Typed, node: &Node<'_>, steps: usize) -> Result<u64> {
        let Typed { object, array, .. } = typed;
        let mut sum = 0_u64;
        // A fault further down counts for less than one here.
        let mut add = |shape: &Shape, node: &Node<'_>| {
            let misfit = self.misfit(shape, node, steps)?;
            let is_tag = misfit == WRONG_TAG && !matches!(node, Node::Array(_) | Node::Object(_));
            sum = sum.saturating_add(if is_tag { misfit } else { misfit.min(MISFIT) });
            Ok::<_, Error>(())
        };
        let mut own = 0;
        match node {
            Node::Array(pairs) if is_pair_list(object, pairs) => {
                for value in pairs.iter().filter_map(pair_value) {
                    add(object.others.as_ref().unwrap_or(&Shape::Any), value)?;
                }
            }
            Node::Object(members) if let Some(order) = positions(array, members) => {
                for (position, (_, item)) in order.iter().filter_map(|index| members.get(*index)).enumerate() {
                    match (array.positions.get(position), item) {
                        (Some(shape), _) => add(shape, item)?,
                        (None, Node::Array(rest)) => rest.iter().try_for_each(|item| add(&array.rest, item))?,
                        (None, _) => {}
                    }
                }
            }
            _ if !typed.types.contains(Types::of(node)) => return Ok(WRONG_TYPE_OF_BRANCH),
            Node::Array(items) => {
                own = NEAR_MISS * u64::from(!array.as_object.is_empty() || items.len() < array.positions.len());
                for (index, item) in items.iter().enumerate() {
                    add(array.positions.get(index).unwrap_or(&array.rest), item)?;
                }
            }
            Node::Object(members) => {
                let (mut required, mut padded) = (object.required, object.padded);
                for (key, value) in members {
                    match (object.fields.get(&**key), &object.others) {
                        (Some(field), _) => {
                            required = required.saturating_sub((field.presence == Presence::Required).into());
                            padded = padded.saturating_sub((field.presence == Presence::Padded).into());
                            if !(field.null_is_absent && matches!(value, Node::Null)) {
                                add(&field.shape, value)?;
                            }
                        }
                        (None, Some(others)) => add(others, value)?,
                        (None, None) => own += MISFIT,
                    }
                }
                own += MISFIT * required as u64 + NEAR_MISS * (padded as u64 + u64::from(object.as_pairs));
            }
            scalar if let Some(choices) = typed.choices.as_ref().filter(|choices| !choices.has(scalar)) => {
                return Ok(if choices.in_any_case(scalar).is_some() { NEAR_MISS } else { WRONG_TAG });
            }
            _ => {}
        }
        Ok(sum.saturating_add(own).min(WRONG_TYPE_OF_BRANCH - 1))
    }
}
