//! lapin's own codec is the reference.

use lapin::BasicProperties;
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::types::{AMQPValue, DecimalValue, ShortString};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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

fn properties() -> impl Strategy<Value = BasicProperties> {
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
        let chosen = (0..8).filter(|bit| set >> bit & 1 == 1);
        chosen.fold(BasicProperties::default(), |p, bit| setters[bit](p))
    })
}

fn encoded(properties: &BasicProperties) -> Properties {
    Properties(
        gen_properties(properties)(Vec::new().into())
            .unwrap()
            .write
            .into(),
    )
}

fn agrees(field: Field<'_>, theirs: &AMQPValue) -> bool {
    match (field.value(), theirs) {
        (Value::List(ours), AMQPValue::FieldArray(all)) => {
            items(ours).count() == all.as_slice().len()
                && items(ours).zip(all).all(|(a, b)| agrees(a, b))
        }
        (Value::Table(ours), AMQPValue::FieldTable(all)) => {
            let mut pairs = entries(ours).zip(all);
            entries(ours).count() == all.inner().len()
                && pairs.all(|(a, b)| a.0 == b.0.as_str().as_bytes() && agrees(a.1, b.1))
        }
        (Value::Bytes(ours), AMQPValue::LongString(text)) => ours == text.as_bytes(),
        (Value::Bytes(ours), AMQPValue::ByteArray(bytes)) => ours == bytes.as_slice(),
        (Value::Integer(ours), theirs) => format!("{theirs:?}").ends_with(&format!("({ours})")),
        (Value::Bool(ours), theirs) => *theirs == AMQPValue::Boolean(ours),
        (Value::Float(ours), AMQPValue::Double(theirs)) => ours.to_bits() == theirs.to_bits(),
        (Value::Float(_), theirs) => {
            matches!(theirs, AMQPValue::Float(_) | AMQPValue::DecimalValue(_))
        }
        (Value::Void, theirs) => matches!(
            theirs,
            AMQPValue::Void | AMQPValue::Timestamp(0x8000_0000_0000_0000..)
        ),
        _ => false,
    }
}

#[derive(Default)]
struct Record {
    events: Vec<(u16, Event)>,
    control: Vec<u8>,
}

impl Sink for Record {
    fn has_room(&mut self, channel: u16, _: usize) -> bool {
        channel != 3
    }

    fn event(&mut self, channel: u16, event: Event) {
        self.events.push((channel, event));
    }

    fn control(&mut self, _: u16, _: &[u8], frame: &[u8]) {
        self.control.extend(frame);
    }
}

fn frames(channel: u16, write: impl FnOnce(&mut Frames<'_>)) -> Vec<u8> {
    let (mut out, frame_max) = (Vec::new(), 24);
    write(&mut Frames {
        out: &mut out,
        channel,
        frame_max,
    });
    out
}

#[test]
fn a_peer_that_is_no_broker_is_named() {
    let error = Splitter::default().split(b"HTTP/1.1 400", &mut Record::default());
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("does not speak AMQP")
    );
}

#[test]
fn bytes_that_are_not_text_are_spelled_out() {
    assert_eq!(spell(b"a\xff\0b"), "a%FF%00b");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn properties_read_and_change_as_lapin_has_them(theirs in properties()) {
        let ours = encoded(&theirs);
        prop_assert_eq!(&ours.with(&[]), &ours);
        let id = theirs.message_id().as_ref().map(|id| id.as_str().as_bytes());
        prop_assert_eq!(ours.get(Property::MessageId), id);
        if let Some(table) = theirs.headers() {
            let field = Field::sized(b'F', ours.get(Property::Headers).unwrap());
            prop_assert!(agrees(Field(&field), &AMQPValue::FieldTable(table.clone())));
        }
        let changed = ours.with(&[(Property::AppId, Some(b"app")), (Property::Priority, Some(&[3]))]);
        prop_assert_eq!(&changed, &encoded(&theirs.with_app_id("app".into()).with_priority(3)));
        let without = changed.with(&[(Property::UserId, None)]);
        prop_assert_eq!(parse_properties(&without.0[..]).unwrap().1.user_id().clone(), None);
    }

    #[test]
    fn messages_that_share_a_page_keep_their_own_bytes(sizes in vec(0..PAGE / 3, 1..40)) {
        let bodies = Vec::from_iter(sizes.into_iter().zip(1..).map(|(size, byte)| vec![byte; size]));
        let deliver = frames(1, |f| f.frame(METHOD, [b"\0\x3c\0\x3c\0\0\0\0\0\0\0\0\x09\0\0\0"]));
        let (mut splitter, mut record, none) = (Splitter::default(), Record::default(), Properties::default());
        for body in &bodies {
            let content = frames(1, |f| f.publish((b"", b""), false, &none, body));
            splitter.split(&[&deliver, &content[17..]].concat(), &mut record).unwrap();
        }
        prop_assert_eq!(record.events.len(), bodies.len());
        for ((_, event), body) in record.events.into_iter().zip(bodies) {
            let Event::Deliver(mut delivery) = event else { panic!("{event:?}") };
            prop_assert_eq!((&delivery.properties, &delivery.body[..]), (&none, &body[..]));
            delivery.leave_page();
            prop_assert!(body.is_empty() || delivery.body.len() + 2 > PAGE / 4 || delivery.body.is_unique());
            prop_assert_eq!(delivery.body, body);
        }
    }

    #[test]
    fn content_is_assembled_however_it_is_interleaved_and_cut(
        theirs in properties(),
        body in vec(any::<u8>(), 0..60),
        step in 1..100usize,
    ) {
        let properties = encoded(&theirs);
        // A publish has the same header and body as a delivery, after a method of 17 bytes.
        let content = |channel| frames(channel, |f| f.publish((b"", b""), false, &properties, &body)).split_off(17);
        let deliver = |channel| frames(channel, |f| f.frame(METHOD, [b"\0\x3c\0\x3c\x05rmq-7\0\0\0\0\0\0\0\x09\x01\x01x\x02k\xff"]));
        let open_ok = frames(2, |f| f.frame(METHOD, [b"\0\x14\0\x0b\0\0\0\0"]));
        let confirm = frames(2, |f| f.ack(5, true));
        let stream = [deliver(1), deliver(3), open_ok.clone(), content(3), confirm, content(1)].concat();

        let (mut splitter, mut record, mut input) = (Splitter::default(), Record::default(), Vec::new());
        for chunk in stream.chunks(step) {
            input.extend(chunk);
            let used = splitter.split(&input, &mut record).unwrap();
            input.drain(..used);
        }
        let (shed, route) = (Event::Shed(properties.0.len() + body.len()), Route::new(b"x", b"k\xff"));
        let delivery = Delivery { tag: 9, consumer: 7, redelivered: true, route, properties, body: body.into() };
        let confirm = Event::Confirm { tag: 5, multiple: true, ack: true };
        prop_assert_eq!(record.events, [(3, shed), (2, confirm), (1, Event::Deliver(delivery))]);
        prop_assert_eq!(record.control, open_ok);
    }
}
