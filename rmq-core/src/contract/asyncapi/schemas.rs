//! The JSON Schemas of an application's messages.
//!
//! A type may be written with other fields than it is read with, so each way has its own.

use std::collections::{BTreeMap, BTreeSet};

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::message::shape::Shape;

const PATH: &str = "/components/schemas";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    Received,
    Sent,
}

#[derive(Default)]
pub(super) struct Schemas {
    /// By where the shape is kept, since two of one type can have been given different schemas.
    payloads: BTreeMap<*const Shape, Value>,
    pub(super) components: Map<String, Value>,
}

impl Schemas {
    pub(super) fn of(shapes: &[(&Shape, Way)]) -> Self {
        let [mut all, mut sent] = [Way::Received, Way::Sent].map(|way| Self::one_way(shapes, way));
        let names = sent
            .components
            .keys()
            .filter(|name| all.components.contains_key(*name));
        let shared = BTreeSet::from_iter(names.cloned());
        if shared
            .iter()
            .any(|name| all.components[name] != sent.components[name])
        {
            for schema in sent
                .payloads
                .values_mut()
                .chain(sent.components.values_mut())
            {
                mark_as_sent(schema, &shared);
            }
            for name in shared {
                let schema = sent.components.remove(&name).unwrap_or_default();
                sent.components.insert(format!("{name}.sent"), schema);
            }
        }
        all.payloads.extend(sent.payloads);
        all.components.extend(sent.components);
        all
    }

    pub(super) fn payload(&self, shape: &Shape) -> Option<&Value> {
        // The schema of any value is `true`, which says no more than none.
        (self.payloads.get(&std::ptr::from_ref(shape))).filter(|schema| schema.is_object())
    }

    fn one_way(shapes: &[(&Shape, Way)], way: Way) -> Self {
        let settings = SchemaSettings::draft07().with(|s| s.definitions_path = PATH.into());
        let mut generator = match way {
            Way::Received => settings.for_deserialize().into_generator(),
            Way::Sent => settings.for_serialize().into_generator(),
        };
        let mut all = Self::default();
        for (shape, _) in shapes.iter().filter(|(_, its)| *its == way) {
            if let Some(schema) = shape.schema {
                let mut schema = (schema.generate)(&mut generator);
                (generator.transforms_mut()).for_each(|transform| transform.transform(&mut schema));
                all.payloads.insert(*shape, schema.into());
            }
        }
        all.components = generator.take_definitions(true);
        all
    }
}

/// Points each reference to one of `names` at its twin.
fn mark_as_sent(schema: &mut Value, names: &BTreeSet<String>) {
    if let Some(Value::String(target)) = schema.get_mut("$ref") {
        let name = target.rsplit('/').next().unwrap_or_default();
        if names.contains(&*percent_encoding::percent_decode_str(name).decode_utf8_lossy()) {
            *target += ".sent";
        }
    }
    match schema {
        Value::Object(all) => all
            .values_mut()
            .for_each(|inner| mark_as_sent(inner, names)),
        Value::Array(all) => all.iter_mut().for_each(|inner| mark_as_sent(inner, names)),
        _ => {}
    }
}
