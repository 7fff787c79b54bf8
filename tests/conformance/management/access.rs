//! Who may use the API, and what keeps other web sites and idle clients away from it.

use rmq_broker::Broker;
use rmq_tests::soon;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::http::serve;
use super::pair::Pair;

#[tokio::test]
async fn a_login_is_required_and_its_tags_decide_what_it_may_do() {
    for api in Pair::start().await.each() {
        let anonymous = api
            .call_with("GET overview", &[("authorization", "")], "")
            .await;
        let challenge = anonymous.header("www-authenticate");
        assert_eq!(
            (anonymous.status, challenge),
            (401, Some(r#"Basic realm="RabbitMQ Management""#))
        );
        let wrong = api.as_user("guest", "wrong").call("GET overview", "").await;
        assert_eq!(
            (wrong.status, wrong.json()),
            (
                401,
                json!({ "error": "not_authorized", "reason": "Not_Authorized" })
            )
        );

        let name = &api.login.vhost;
        for (tags, reason) in [
            ("", "Not management user"),
            ("management", "Not administrator user"),
        ] {
            api.ok(
                "POST definitions",
                json!({ "users": [{ "name": name, "password": "p", "tags": tags }] }),
            )
            .await;
            for request in [
                "GET definitions",
                "POST definitions",
                "GET users",
                "PUT vhosts/$",
                "DELETE vhosts/$",
            ] {
                let refused = api.as_user(name, "p").call(request, "").await;
                assert_eq!(
                    (refused.status, refused.json()),
                    (401, json!({ "error": "not_authorised", "reason": reason })),
                    "{request}"
                );
            }
        }
        assert_eq!(
            api.as_user(name, "p").ok("GET whoami", "").await["tags"],
            json!(["management"])
        );
        api.call("DELETE users/$", "").await;
    }
}

#[tokio::test]
async fn another_site_cannot_use_a_visitors_login() {
    let (broker, api) = serve(Broker::builder().user("ada", "secret"), "/").await;
    let rebound = [
        ("host", "elsewhere.test:15672"),
        ("sec-fetch-site", "same-origin"),
    ];
    for headers in [
        &[("sec-fetch-site", "cross-site")][..],
        &[("sec-fetch-site", "same-site")],
        &[("origin", "http://elsewhere.test")],
        &[("origin", "null")],
        &rebound,
    ] {
        assert_eq!(
            api.call_with("PUT queues/$/q", headers, "").await.status,
            403,
            "{headers:?}"
        );
    }
    assert!(broker.queues().is_empty());

    let own = [
        ("host", "localhost:15672"),
        ("origin", "http://localhost:15672"),
    ];
    assert_eq!(api.call_with("PUT queues/$/q", &own, "").await.status, 201);
    let ada = api.as_user("ada", "secret");
    assert_eq!(ada.call_with("GET whoami", &rebound, "").await.status, 200);
    let page = api.send("GET /", &[], "").await;
    assert!(
        page.header("content-security-policy")
            .unwrap()
            .contains("frame-ancestors 'none'")
    );
}

#[tokio::test]
async fn policies_and_permissions_are_refused_by_name() {
    let (_broker, api) = serve(Broker::builder(), "/").await;
    for (request, cause) in [
        ("PUT policies/$/p", "policies"),
        ("PUT permissions/$/guest", "permissions"),
        ("DELETE vhosts/$", "'/'"),
    ] {
        let refused = api.call(request, "").await;
        assert!(
            refused.status == 400 && refused.text.contains(cause),
            "{refused:?}"
        );
    }
}

#[tokio::test]
async fn a_client_that_never_finishes_its_request_is_dropped_and_holds_nobody_up() {
    let (_broker, api) = serve(Broker::builder(), "/").await;
    let mut slow = TcpStream::connect(&api.addr).await.unwrap();
    slow.write_all(b"GET /api/over").await.unwrap();
    assert_eq!(api.ok("GET whoami", "").await["name"], "guest");
    soon("the server to hang up", slow.read_to_end(&mut Vec::new()))
        .await
        .unwrap();
}
