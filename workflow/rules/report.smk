# The HTML report.


rule report:
    input:
        lambda w: FILES.named_in(SHOWING.report),
    output:
        report(OUT + "/report.html", caption="../report/report.rst", category="Report"),
    log:
        LOG + "report.log",
    resources:
        **NEEDS.of("report"),
    params:
        settings=lambda w: settings(
            "report",
            config=PLAN.resolved_config(),
            design=PLAN.design(),
            entries={label: entry.model_dump(exclude={"model"}) for label, entry in PLAN.compared.items()},
            **SHOWING.report,
        ),
    script:
        "../scripts/report.py"
