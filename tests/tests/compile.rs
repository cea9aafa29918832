//! Compile errors. Each `.stderr` file is the exact output for the `.rs` file of the same name; run
//! with `TRYBUILD=overwrite` to regenerate them.

#[test]
fn invalid_programs_produce_expected_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/fail/*/*.rs");
}

#[test]
fn valid_programs_build_and_run() {
    trybuild::TestCases::new().pass("tests/ui/pass/*.rs");
}

/// Prevents regenerated `.stderr` files from silently accepting cascading errors.
#[test]
fn each_cause_produces_one_error() -> std::io::Result<()> {
    const MULTI_ERROR_CASES: [(&str, usize); 4] =
        [("nested_borrows", 2), ("needs_cluster", 2), ("unquoted", 2), ("multiple_errors", 4)];

    for attribute in std::fs::read_dir("tests/ui/fail")? {
        for file in std::fs::read_dir(attribute?.path())? {
            let path = file?.path();
            let output = std::fs::read_to_string(path.with_extension("stderr"))?;
            let error_count = output.lines().filter(|line| line.starts_with("error")).count();
            let multi_error_case =
                MULTI_ERROR_CASES.iter().find(|(name, _)| path.with_extension("").ends_with(name));
            assert_eq!(
                error_count,
                multi_error_case.map_or(1, |(_, count)| *count),
                "{}",
                path.display()
            );
        }
    }
    Ok(())
}
