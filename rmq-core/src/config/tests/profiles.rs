//! Profiles, and the documents that they and cloud platforms switch on.

use super::*;

#[test]
fn documents_are_switched_on_by_their_profiles() {
    let text = "spring.profiles.active: ${STAGE:dev}\nrmq.name: base\n\
        ---\nspring.config.activate.on-profile: dev\nrmq.name: dev\n\
        ---\nspring.config.activate.on-profile: 'prod & !eu'\nrmq.name: prod\n\
        ---\nspring.profiles: [test, ci]\nrmq.name: test\n";
    for (variables, expected) in [
        (&[][..], "dev"),
        (&[("STAGE", "prod")], "prod"),
        (&[("SPRING_PROFILES_ACTIVE", "prod, eu")], "base"),
        (
            &[("RMQ_PROFILE", "ci"), ("SPRING_PROFILES_ACTIVE", "dev")],
            "test",
        ),
    ] {
        assert_eq!(name(&yaml(text).env(variables)).unwrap(), expected);
    }
    let text = "rmq.name=base\n#---\nspring.config.activate.on-profile=dev\n# ---\nrmq.name=dev";
    assert_eq!(name(&properties(text)).unwrap(), "base");
    assert_eq!(
        name(&properties(text).code(&[("rmq.profile", "dev")])).unwrap(),
        "dev"
    );
}

#[test]
fn the_last_profile_wins_and_none_means_default() {
    let files = || {
        let file =
            |setup: Setup, p| setup.file(&format!("application-{p}.yml"), format!("rmq.name: {p}"));
        ["a", "b", "default"].into_iter().fold(setup(), file)
    };
    assert_eq!(name(&files()).unwrap(), "default");
    assert_eq!(name(&files().env(&[("RMQ_PROFILE", "b,a")])).unwrap(), "a");
    let group = [
        ("spring.profiles.active", "a"),
        ("spring.profiles.group.a", "b"),
    ];
    assert_eq!(name(&files().code(&group)).unwrap(), "b");
    assert_mentions(
        &files().env(&[("RMQ_PROFILE", "../a")]).error(),
        &["RMQ_PROFILE"],
    );
}

#[test]
fn a_condition_may_have_parentheses_or_name_a_platform() {
    let text = "rmq.name: base\n\
        ---\nspring.config.activate.on-profile: 'prod & !(eu | us)'\nrmq.name: asia\n\
        ---\nspring.config.activate.on-cloud-platform: kubernetes\nrmq.name: pod\n";
    let pod = [
        ("KUBERNETES_SERVICE_HOST", "h"),
        ("KUBERNETES_SERVICE_PORT", "1"),
    ];
    for (variables, expected) in [
        (&[("RMQ_PROFILE", "prod")][..], "asia"),
        (&[("RMQ_PROFILE", "prod,us")], "base"),
        (&pod[..1], "base"),
        (&pod, "pod"),
    ] {
        assert_eq!(name(&yaml(text).env(variables)).unwrap(), expected);
    }
    for malformed in ["(a", "a)", "a &", "a b", &"!".repeat(40)] {
        let error = yaml(&format!("spring.config.activate.on-profile: '{malformed}'")).error();
        assert_mentions(&error, &["on-profile in application.yml", "parentheses"]);
    }
}

#[test]
fn a_profile_cannot_choose_profiles() {
    let dev = || yaml("spring.profiles.active: dev");
    let in_file = dev().file("application-dev.yml", "spring.profiles.include: mq");
    assert_mentions(
        &in_file.error(),
        &["include in application-dev.yml", "spring.profiles.group"],
    );
    let in_document = yaml("spring.config.activate.on-profile: a\nspring.profiles.active: b");
    assert_mentions(&in_document.error(), &["active in application.yml"]);
}

#[test]
fn a_profile_that_maven_has_not_filled_in_is_refused() {
    let error = properties("spring.profiles.active=@env@").error();
    assert_mentions(
        &error,
        &["spring.profiles.active", "Maven's placeholder @env@"],
    );
}

#[test]
fn a_profile_that_matches_nothing_gets_a_warning() {
    let setup =
        yaml("spring.profiles.group.all: [doc]\n---\nspring.config.activate.on-profile: '!doc'")
            .file("application-file.yml", "")
            .env(&[("RMQ_PROFILE", "file,all,porduction")]);
    assert_eq!(
        setup.load().warnings(),
        ["the profile porduction is active, but no file or document is for it"]
    );
}
