//! Where files are looked for, and what they import.

use super::*;

#[test]
fn rmq_config_names_the_file_and_the_stem_of_its_profiles() {
    let files = || {
        yaml("not: [read")
            .file("shop.toml", "rmq.name = 'shop'")
            .file("shop-dev.yml", "rmq.name: dev")
            .file("shop.ini", "")
    };
    let chosen = |file| files().env(&[("RMQ_CONFIG", file)]);
    assert_eq!(name(&chosen("shop.toml")).unwrap(), "shop");
    assert_eq!(
        name(&chosen("shop.toml").env(&[("RMQ_PROFILE", "dev")])).unwrap(),
        "dev"
    );
    assert_mentions(&chosen("gone.yml").error(), &["gone.yml", "does not exist"]);
    assert_mentions(&chosen("shop.ini").error(), &["shop.ini", ".properties"]);
}

#[test]
fn the_config_folder_and_those_in_it_win_and_a_profile_wins_over_all() {
    let mut setup = setup();
    for file in [
        "application.yaml",
        "application.yml",
        "config/application.yml",
        "config/a/application.yml",
        "config/b/application.yml",
        "application-default.yml",
        "config/application-default.yml",
    ] {
        setup = setup.file(file, format!("rmq.name: {file}"));
        assert_eq!(name(&setup).unwrap(), file);
    }
}

#[test]
fn variables_name_other_files_and_folders() {
    let files = || {
        yaml("rmq.name: usual")
            .file("etc/application.yml", "rmq.name: etc")
            .file("shop.yml", "rmq.name: shop")
    };
    for (variable, value, expected) in [
        ("SPRING_CONFIG_LOCATION", "etc/", "etc"),
        (
            "SPRING_CONFIG_ADDITIONAL_LOCATION",
            "optional:gone/,file:shop.yml",
            "shop",
        ),
        ("SPRING_CONFIG_NAME", "shop", "shop"),
    ] {
        assert_eq!(name(&files().env(&[(variable, value)])).unwrap(), expected);
    }
}

#[test]
fn an_import_wins_over_its_file_and_has_profiles_of_its_own() {
    let setup = setup()
        .file("config/application.yml", "rmq.name: main\nspring.config.import: ['${x:extra}.yml', 'optional:gone.yml']")
        .file("config/extra.yml", "rmq.name: ${NAME:extra}\nspring.config.import: application.yml,optional:file:.env[.properties]");
    assert_eq!(name(&setup).unwrap(), "extra");
    let setup = setup.file(".env", "NAME=dotenv");
    assert_eq!(name(&setup).unwrap(), "dotenv");
    let setup = setup.file("application-default.yml", "rmq.name: default");
    assert_eq!(name(&setup).unwrap(), "default");
    let setup = setup.file("config/extra-default.yml", "rmq.name: both");
    assert_eq!(name(&setup).unwrap(), "both");
}

#[test]
fn an_import_that_cannot_be_read_is_named() {
    let importing = |location| yaml(&format!("spring.config.import: {location}")).file("a.txt", "");
    for (location, cause) in [
        ("gone.yml", "gone.yml, which does not exist"),
        ("configtree:gone/", "does not exist"),
        ("a.txt", "does not end in"),
        ("configserver:http://u:hunter2@config", "`configserver:`"),
    ] {
        let error = importing(location).error();
        assert_mentions(&error, &["spring.config.import in application.yml", cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_mentions(
        &importing("optional:vault://").load().warnings().concat(),
        &["`vault:`"],
    );
}
