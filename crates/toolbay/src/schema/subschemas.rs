//! Which keywords of JSON Schema hold other schemas.

/// How a keyword holds other schemas.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    /// One schema, or for `items` a list.
    One,
    List,
    Named,
}

pub(crate) fn holds(keyword: &str) -> Option<Holds> {
    Some(match keyword {
        "properties" | "patternProperties" | "dependentSchemas" | "dependencies" => Holds::Named,
        "$defs" | "definitions" => Holds::Named,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Holds::List,
        "additionalProperties" | "unevaluatedProperties" | "propertyNames" | "contentSchema" => Holds::One,
        "items" | "additionalItems" | "unevaluatedItems" | "contains" | "not" | "if" | "then" | "else" => Holds::One,
        _ => return None,
    })
}
