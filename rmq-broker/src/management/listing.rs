//! What a query does to an answer: sorting, paging, and choosing columns.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;

use axum::http::StatusCode;
use serde_json::{Map, Value, json};

use super::refusal::{Refusal, Result, bad};

pub(super) type Parameters = HashMap<String, String>;

const USUAL_ORDER: [&str; 6] = [
    "vhost",
    "name",
    "source",
    "destination_type",
    "destination",
    "routing_key",
];
const MAX_PAGE_SIZE: usize = 500;
/// Each column is looked for in each item.
const MAX_COLUMNS: usize = 100;

pub(super) fn is_set(query: &Parameters, name: &str) -> bool {
    query.get(name).is_some_and(|value| value == "true")
}

pub(super) fn sort(items: &mut [Value], first: Option<&str>) {
    items.sort_by(|a, b| {
        let mut orders = first
            .into_iter()
            .chain(USUAL_ORDER)
            .map(|column| compare(at(a, column), at(b, column)));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
}

pub(super) fn arrange(mut items: Vec<Value>, query: &Parameters) -> Result<Value> {
    sort(&mut items, query.get("sort").map(String::as_str));
    if is_set(query, "sort_reverse") {
        items.reverse();
    }
    if !query.contains_key("page") {
        return Ok(items.into_iter().map(|item| columns(item, query)).collect());
    }
    let cut = |mut items: Vec<Value>, range: Range<usize>| items.drain(range).collect();
    page(
        items,
        query,
        |item| item["name"].as_str().unwrap_or_default(),
        cut,
    )
}

/// `cut` describes the items that are at these places once they are in order.
pub(super) fn page<T>(
    mut items: Vec<T>,
    query: &Parameters,
    name: fn(&T) -> &str,
    cut: impl FnOnce(Vec<T>, Range<usize>) -> Vec<Value>,
) -> Result<Value> {
    let number = |name, most| {
        let number = query.get(name).map_or(Some(100), |text| text.parse().ok());
        let number = number.filter(|number| (1..=most).contains(number));
        number.ok_or_else(|| bad("Pagination parameters are invalid"))
    };
    let (page, size) = (
        number("page", usize::MAX)?,
        number("page_size", MAX_PAGE_SIZE)?,
    );
    let total = items.len();
    if let Some(part) = query.get("name").filter(|part| !part.is_empty()) {
        if is_set(query, "use_regex") {
            return Err(bad("rmq-broker does not filter by regular expression"));
        }
        let part = part.to_lowercase();
        items.retain(|item| name(item).to_lowercase().contains(&part));
    }
    let (filtered, pages) = (items.len(), items.len().div_ceil(size));
    if page > pages.max(1) {
        let reason = format!("Page out of range, page: {page} page size: {size}, len: {filtered}");
        return Err(Refusal::Other(
            StatusCode::BAD_REQUEST,
            "page_out_of_range",
            reason,
        ));
    }
    let items = cut(items, (page - 1) * size..filtered.min(page * size)).into_iter();
    let items: Vec<_> = items.map(|item| columns(item, query)).collect();
    Ok(json!({
        "filtered_count": filtered,
        "item_count": items.len(),
        "items": items,
        "page": page,
        "page_count": pages,
        "page_size": size,
        "total_count": total,
    }))
}

pub(super) fn columns(item: Value, query: &Parameters) -> Value {
    match query.get("columns") {
        Some(names) => pick(
            item,
            &names.split(',').take(MAX_COLUMNS).collect::<Vec<_>>(),
        ),
        None => item,
    }
}

/// A column with dots names a field within a field.
pub(super) fn pick(item: Value, columns: &[&str]) -> Value {
    let Value::Object(fields) = item else {
        return item;
    };
    let kept = fields.into_iter().filter_map(|(name, value)| {
        if columns.contains(&name.as_str()) {
            return Some((name, value));
        }
        let inner = columns
            .iter()
            .filter_map(|column| column.strip_prefix(&name)?.strip_prefix('.'));
        let inner: Vec<_> = inner.collect();
        (!inner.is_empty()).then(|| (name, pick(value, &inner)))
    });
    kept.collect::<Map<_, _>>().into()
}

fn at<'a>(item: &'a Value, column: &str) -> Option<&'a Value> {
    column
        .split('.')
        .try_fold(item, |value, name| value.get(name))
}

fn compare(a: Option<&Value>, b: Option<&Value>) -> Ordering {
    let number = |value: Option<&Value>| value.and_then(Value::as_f64).unwrap_or(f64::MIN);
    let flag = |value: Option<&Value>| value.and_then(Value::as_bool);
    (number(a).total_cmp(&number(b)))
        .then_with(|| a.and_then(Value::as_str).cmp(&b.and_then(Value::as_str)))
        .then_with(|| flag(a).cmp(&flag(b)))
}
