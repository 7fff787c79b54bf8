//! How large a message's properties are on the wire.
//!
//! They must fit one frame, and a frame that is too large costs the whole connection.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};

/// The frame size that rmq asks for, which is also RabbitMQ's default.
pub(crate) const FRAME_MAX: usize = 131_072;

/// The size of the content header frame that carries `properties`.
pub(crate) fn header_frame(properties: &BasicProperties) -> usize {
    // Framing, class, weight, body size and property flags.
    const FIXED: usize = 8 + 2 + 2 + 8 + 2;
    let p = properties;
    let texts = [
        p.content_type(),
        p.content_encoding(),
        p.correlation_id(),
        p.reply_to(),
        p.expiration(),
        p.message_id(),
        p.kind(),
        p.user_id(),
        p.app_id(),
        p.cluster_id(),
    ];
    FIXED
        + texts
            .into_iter()
            .flatten()
            .map(|text| 1 + text.len())
            .sum::<usize>()
        + p.headers().as_ref().map_or(0, table)
        + p.delivery_mode().map_or(0, |_| 1)
        + p.priority().map_or(0, |_| 1)
        + p.timestamp().map_or(0, |_| 8)
}

/// The size of one header.
pub(crate) fn entry(name: &ShortString, value: &AMQPValue) -> usize {
    1 + name.len() + tagged(value)
}

fn table(table: &FieldTable) -> usize {
    4 + table
        .into_iter()
        .map(|(name, value)| entry(name, value))
        .sum::<usize>()
}

fn tagged(value: &AMQPValue) -> usize {
    use AMQPValue as V;
    1 + match value {
        V::Void => 0,
        V::Boolean(_) | V::ShortShortInt(_) | V::ShortShortUInt(_) => 1,
        V::ShortInt(_) | V::ShortUInt(_) => 2,
        V::LongInt(_) | V::LongUInt(_) | V::Float(_) => 4,
        V::DecimalValue(_) => 5,
        V::LongLongInt(_) | V::Double(_) | V::Timestamp(_) => 8,
        V::ShortString(text) => 1 + text.len(),
        V::LongString(text) => 4 + text.len(),
        V::ByteArray(bytes) => 4 + bytes.len(),
        V::FieldArray(items) => 4 + items.into_iter().map(tagged).sum::<usize>(),
        V::FieldTable(entries) => table(entries),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use lapin::protocol::basic::gen_properties;
    use lapin::types::DecimalValue;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn name() -> impl Strategy<Value = ShortString> {
        "[a-z주문]{0,8}".prop_map(ShortString::from)
    }

    fn value() -> impl Strategy<Value = AMQPValue> {
        let leaf = prop_oneof![
            Just(AMQPValue::Void),
            any::<bool>().prop_map(AMQPValue::Boolean),
            any::<i8>().prop_map(AMQPValue::ShortShortInt),
            any::<u8>().prop_map(AMQPValue::ShortShortUInt),
            any::<i16>().prop_map(AMQPValue::ShortInt),
            any::<u16>().prop_map(AMQPValue::ShortUInt),
            any::<i32>().prop_map(AMQPValue::LongInt),
            any::<u32>().prop_map(AMQPValue::LongUInt),
            any::<i64>().prop_map(AMQPValue::LongLongInt),
            any::<u64>().prop_map(AMQPValue::Timestamp),
            any::<f32>().prop_map(AMQPValue::Float),
            any::<f64>().prop_map(AMQPValue::Double),
            any::<u32>().prop_map(|value| DecimalValue { scale: 2, value }.into()),
            vec(any::<u8>(), 0..9).prop_map(|b| AMQPValue::LongString(b.into())),
            vec(any::<u8>(), 0..9).prop_map(|b| AMQPValue::ByteArray(b.into())),
        ];
        leaf.prop_recursive(3, 20, 4, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(|items| AMQPValue::FieldArray(items.into())),
                btree_map(name(), inner, 0..4).prop_map(|t| AMQPValue::FieldTable(t.into())),
            ]
        })
    }

    pub(crate) fn properties() -> impl Strategy<Value = BasicProperties> {
        (btree_map(name(), value(), 0..5), name(), any::<u8>()).prop_map(|(table, text, set)| {
            let setters: [&dyn Fn(BasicProperties) -> BasicProperties; 8] = [
                &|p| p.with_headers(table.clone().into()),
                &|p| p.with_content_type(text.clone()),
                &|p| p.with_delivery_mode(2),
                &|p| p.with_priority(set),
                &|p| p.with_message_id(text.clone()),
                &|p| p.with_timestamp(7),
                &|p| p.with_user_id(text.clone()),
                &|p| p.with_cluster_id(text.clone()),
            ];
            let chosen = setters
                .iter()
                .enumerate()
                .filter(|(bit, _)| set >> bit & 1 == 1);
            chosen.fold(BasicProperties::default(), |p, (_, setter)| setter(p))
        })
    }

    pub(crate) fn encoded(properties: &BasicProperties) -> Vec<u8> {
        gen_properties(properties)(Vec::new().into()).unwrap().write
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_size_is_what_lapin_writes(properties in properties()) {
            prop_assert_eq!(header_frame(&properties), 20 + encoded(&properties).len());
        }
    }
}
