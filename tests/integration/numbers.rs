//! A number arrives as it was sent, or the send fails.

use std::collections::BTreeMap;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use serde::{Deserialize, Serialize};

use crate::formats::MessagePack;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading(f64, f32, u128, i64, Option<f64>);

#[tokio::test]
async fn every_finite_number_keeps_every_bit() {
    let mut dice = fastrand::Rng::with_seed(1);
    let reading = || {
        let (double, single) = (f64::from_bits(dice.u64(..)), f32::from_bits(dice.u32(..)));
        let fraction = dice.bool().then(|| dice.f64() * 1000.0);
        Reading(double, single, dice.u64(..).into(), dice.i64(..), fraction)
    };
    let finite = std::iter::repeat_with(reading).filter(|r| r.0.is_finite() && r.1.is_finite());
    let mut sent = Vec::from_iter(finite.take(2000));
    sent[0].2 = u128::MAX;
    for app in [App::new(), App::new().converter(MessagePack)] {
        let app = TestApp::start(app.register(Queue::new("q"))).await;
        app.rabbit().convert_and_send_all("q", &sent).await.unwrap();
        assert_eq!(app.queued::<Reading>("q").await, sent);
    }
}

#[tokio::test]
async fn a_float_that_json_cannot_hold_is_refused_wherever_it_is() {
    #[derive(Serialize)]
    enum Nest {
        Named { all: BTreeMap<u8, Vec<Reading>> },
    }
    let app = TestApp::start(App::new().register(Queue::new("q"))).await;
    for reading in [
        Reading(f64::INFINITY, 0.0, 0, 0, None),
        Reading(0.0, f32::NAN, 0, 0, Some(1.0)),
        Reading(0.0, 0.0, 0, 0, Some(f64::NEG_INFINITY)),
    ] {
        let all = [(1, vec![reading])].into();
        let sent = app
            .rabbit()
            .convert_and_send("q", &Nest::Named { all })
            .await;
        let is_named = matches!(&sent, Err(SendError::Invalid(why)) if why.contains("as null"));
        assert!(is_named, "{sent:?}");
    }
    assert!(app.queued::<Message>("q").await.is_empty());
}
