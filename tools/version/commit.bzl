"""Compiles the commit that workspace_status.sh names into a program."""

def _commit_source_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = [ctx.info_file],
        outputs = [out],
        arguments = [ctx.info_file.path, out.path],
        command = """commit=$(sed -n 's/^STABLE_SCONCE_COMMIT //p' "$1")
echo "extern \\"C\\" const char* SconceCommit() { return \\"${commit:-unknown}\\"; }" >"$2"
""",
        mnemonic = "CommitSource",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([out]))]

commit_source = rule(
    implementation = _commit_source_impl,
    doc = "A source that defines `SconceCommit()`, which returns the commit or \"unknown\".",
)
