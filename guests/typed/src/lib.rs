//! A tool that uses each part of `toolbay-guest`, over the kinds of type that schemas are made from.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolbay_guest::{Context, Error, Result};

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// Who ordered.
    customer: String,
    lines: Vec<Line>,
    note: Option<String>,
    speed: Option<Speed>,
    gift: Option<Line>,
    labels: Option<BTreeMap<String, String>>,
    payment: Option<Payment>,
}

#[derive(Deserialize, JsonSchema)]
struct Line {
    count: u32,
    price: f64,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Speed {
    Standard,
    Express,
}

#[derive(Deserialize, JsonSchema)]
struct Payment {
    payer: String,
    #[serde(flatten)]
    method: Method,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "method", rename_all = "lowercase")]
enum Method {
    Cash,
    Voucher { code: String },
}

#[derive(Deserialize, JsonSchema)]
struct Options {
    currency: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Quote {
    total: f64,
    currency: Option<String>,
}

fn quote(order: Order, context: &Context<Options>) -> Result<Quote> {
    if order.lines.is_empty() {
        return Err(Error::new("empty_order", format!("{} ordered nothing.", order.customer)));
    }
    let total = order.lines.iter().chain(&order.gift).map(|line| f64::from(line.count) * line.price).sum();
    let quote = Quote { total, currency: context.options().currency.clone() };
    if let Some(labels) = order.labels {
        context.telemetry(&labels)?;
    }
    if let Some(Payment { payer, method: Method::Voucher { code } }) = order.payment {
        context.emit("voucher", &(payer, code == context.secret("VOUCHER")?))?;
    }
    if order.speed == Some(Speed::Express) {
        let deadline = context.deadline().map(|deadline| deadline.duration_since(UNIX_EPOCH)).transpose()?;
        context.emit("deadline", &deadline.map(|since| since.as_millis()))?;
        context.emit_result(&Quote { total: 0.0, currency: None })?;
        context.returned(&quote)?;
    }
    if let Some(note) = order.note {
        context.finish(&quote, Some(&note))?;
    }
    Ok(quote)
}

toolbay_guest::tool!(quote, name: "quote", description: "Prices an order.", read_only: true, destructive: false);
