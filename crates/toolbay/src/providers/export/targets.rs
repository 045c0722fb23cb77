//! Finds what a `$ref` points to, within one document.

use std::{collections::HashMap, ptr};

use serde_json::Value;

use super::keywords::children;

/// The `$id` that makes a schema a resource, against which the references inside it are read.
pub(super) fn resource_id(schema: &Value) -> Option<&str> {
    schema.get("$id")?.as_str().filter(|id| !id.starts_with('#')).map(|id| id.trim_end_matches('#'))
}

#[derive(Default)]
pub(super) struct Targets<'a> {
    /// By `$id`, and by its last segment, which is how a relative reference names it.
    resources: HashMap<&'a str, &'a Value>,
    anchors: HashMap<(*const Value, &'a str), &'a Value>,
}

impl<'a> Targets<'a> {
    pub fn of(document: &'a Value) -> Self {
        let (mut targets, mut stack) = (Self::default(), vec![(document, document)]);
        while let Some((schema, mut resource)) = stack.pop() {
            if let Some(id) = resource_id(schema) {
                resource = schema;
                targets.resources.insert(id, schema);
                targets.resources.entry(last_segment(id)).or_insert(schema);
            }
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                let anchor = match keyword.as_str() {
                    "$anchor" | "$dynamicAnchor" => value.as_str(),
                    "$id" => value.as_str().and_then(|id| id.strip_prefix('#')),
                    _ => None,
                };
                targets.anchors.extend(anchor.map(|anchor| ((ptr::from_ref(resource), anchor), schema)));
                stack.extend(children(keyword, value).into_iter().map(|(_, child)| (child, resource)));
            }
        }
        targets
    }

    /// The schema, and the resource that it lies in.
    pub fn find(&self, reference: &str, within: &'a Value) -> Option<(&'a Value, &'a Value)> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = match address {
            "" => within,
            _ => self.resources.get(address).or(self.resources.get(last_segment(address)))?,
        };
        let fragment = percent_decode(fragment)?;
        let target = if fragment.is_empty() || fragment.starts_with('/') {
            resource.pointer(&fragment)?
        } else {
            *self.anchors.get(&(ptr::from_ref(resource), fragment.as_str()))?
        };
        (target.is_object() || target.is_boolean()).then_some((target, resource))
    }
}

fn last_segment(address: &str) -> &str {
    address.rsplit('/').next().unwrap_or(address)
}

fn percent_decode(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
