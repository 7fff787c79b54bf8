//! Finding annotated functions and methods.

use std::sync::Arc;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::Seen;

use crate::sorted;

const QUEUE: &str = "q.top";

#[listener(queue = QUEUE)]
async fn top(text: String, seen: State<Seen<String>>) {
    seen.push(format!("top: {text}"));
}

mod shop {
    use super::*;

    #[derive(Default)]
    pub struct Shop(pub Seen<String>);

    #[component]
    impl Shop {
        const QUEUE: &str = "q.shop";

        #[listener(queue = Self::QUEUE)]
        pub async fn sell(&self, text: String, envelope: Envelope) {
            self.0.push(format!("{}: {text}", envelope.queue()));
        }

        #[scheduled(fixed_rate = "1h")]
        pub async fn restock(&self, tick: Tick) {
            self.0.push(format!("restock {}", tick.count()));
        }
    }
}

async fn ids(app: App) -> Vec<String> {
    let app = TestApp::start(
        app.state(Seen::<String>::default())
            .state(shop::Shop::default()),
    )
    .await;
    sorted(app.listeners().ids().map(String::from).collect())
}

#[tokio::test]
async fn a_scan_finds_what_is_in_the_module_and_below_once_each() {
    assert_eq!(
        ids(App::new().register(components!()).register(top)).await,
        ["sell", "top"]
    );
    assert_eq!(ids(App::new().register(components!(shop))).await, ["sell"]);
    assert_eq!(
        ids(App::new().register(components!(crate::discovery::shop, rmq_tests))).await,
        ["from_library", "sell"]
    );
}

#[tokio::test]
async fn a_listener_in_another_crate_runs() {
    let seen = Seen::<String>::default();
    let app = TestApp::start(
        App::new()
            .state(seen.clone())
            .register(components!(rmq_tests::library)),
    )
    .await;
    app.rabbit()
        .convert_and_send("q.library", "hello")
        .await
        .unwrap();
    assert_eq!(seen.count(1).await, ["library: hello"]);
}

#[tokio::test]
async fn methods_run_on_the_instance_that_is_the_state() {
    let shop = Arc::new(shop::Shop::default());
    let app = App::new()
        .state(shop.clone())
        .register(shop::Shop::sell)
        .register(shop::Shop::restock);
    let app = TestApp::start(app).await;
    app.run_job(shop::Shop::restock).await.unwrap();
    app.rabbit()
        .convert_and_send("q.shop", "tea")
        .await
        .unwrap();
    assert_eq!(shop.0.count(2).await, ["restock 1", "q.shop: tea"]);
}

#[tokio::test]
async fn an_annotated_function_can_still_be_called() {
    let seen = Seen::default();
    top("direct".into(), State::new(seen.clone())).await;
    assert_eq!(seen.now(), ["top: direct"]);
}
