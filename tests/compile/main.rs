//! Mistakes in attributes are compile errors on the right token, which say what to write.
//!
//! The snapshots hold the compiler's wording too; `TRYBUILD=overwrite` renews them.

#[test]
#[ignore = "depends on the compiler's version, and builds the workspace a second time"]
fn mistakes_are_reported_where_they_are_made() {
    trybuild::TestCases::new().compile_fail("compile/mistakes/*.rs");
}
