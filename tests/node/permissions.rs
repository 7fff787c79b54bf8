//! An account that may read and write, but not configure.

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Node, header};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_account_that_may_not_configure_works_with_declaring_off() {
    let node = Node::new(25310, "").await;
    node.ctl(&["add_user", "shop", "007"]).await;
    node.ctl(&["set_permissions", "shop", "", "^amq.default$", ".*"])
        .await;
    let fx = Fixture::at(&node.url()).await;
    let service = || {
        let listener = Listener::new(|_: u32| async { Err::<(), _>("no") });
        fx.app()
            .register(listener.queue("q").exchange("x").retry("20ms"))
    };
    let restricted = || {
        service()
            .set("rmq.username", "shop")
            .set("rmq.password", "007")
    };

    let error = restricted().start().await.unwrap_err().to_string();
    assert!(
        error.contains("ACCESS_REFUSED") && error.contains("`declare = false`"),
        "{error}"
    );

    service().start().await.unwrap().shutdown().await.unwrap();
    let app = restricted()
        .set("rmq.declare", false)
        .start()
        .await
        .unwrap();
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    assert_eq!(
        header(&fx.take_dead("q").await, "retry-count").unwrap(),
        "1"
    );
    let outcome = app.rabbit().convert_and_send(("x", "k"), &1).await;
    assert!(
        matches!(&outcome, Err(SendError::Refused(why)) if why.contains("ACCESS_REFUSED")),
        "{outcome:?}"
    );
}
