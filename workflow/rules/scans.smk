# Measured scans: counts and corrections, or an image; the MR and the brain.
# Users' files are settings with a fingerprint, and not inputs: Snakemake would read {x} and <x> in their names.


def histogram_settings(w):
    return settings("histogram", **MAKING.histogram(w.subject, w.level))


rule histogram:
    output:
        FILES.counts,
    log:
        LOG + "histogram/{subject}/{level}/{realisation}.log",
    wildcard_constraints:
        subject=SCAN,
        level=UNSPLIT,
    threads: NEEDS.threads("histogram")
    resources:
        **NEEDS.of("histogram"),
    params:
        settings=histogram_settings,
    script:
        "../scripts/histogram.py"


# Several realisations from one pass. Its settings are the same, so a file is up to date whichever rule made it.
for index, batch in enumerate(PLAN.batches, 1):

    rule:
        name:
            f"histograms_{index}"
        output:
            expand(FILES.counts, realisation=batch.realisations, allow_missing=True),
        log:
            LOG + "histogram/{subject}/{level}/" + f"{batch.realisations[0]}-{batch.realisations[-1]}.log",
        wildcard_constraints:
            subject=one_of(batch.subjects),
            level=re.escape(batch.level),
        threads: NEEDS.threads("histogram")
        resources:
            **NEEDS.of("histogram", len(batch.realisations)),
        params:
            settings=histogram_settings,
        script:
            "../scripts/histogram.py"

    workflow.ruleorder(f"histograms_{index}", "histogram")


rule import_image:
    output:
        **with_sidecar(FILES.shared_image),
    log:
        LOG + "import_image" + IMAGE_LOG,
    wildcard_constraints:
        subject=one_of(IMAGE_ROWS),
        level=FULL,
        label="plain",
    resources:
        **NEEDS.of("import_image"),
    params:
        settings=lambda w: settings(
            "import_image", image=PLAN.scans[w.subject].image, files=PLAN.scans[w.subject].files_fingerprint
        ),
    script:
        "../scripts/import_image.py"


rule register:
    input:
        pet=lambda w: FILES.image(w.subject, PLAN.whole_level(w.subject), 1, "plain"),
    output:
        **with_sidecar(FILES.subject + "mr"),
        overlay=report(FILES.subject + "mr.png", caption="../report/overlay.rst", category="Registration"),
    log:
        LOG + "register/{subject}.log",
    wildcard_constraints:
        subject=SCAN,
    resources:
        **NEEDS.of("register"),
    params:
        settings=lambda w: settings(
            "register",
            mr=PLAN.scans[w.subject].mr,
            files=PLAN.scans[w.subject].mr_fingerprint,
            align=PLAN.config.measured.register_mr,
        ),
    script:
        "../scripts/register.py"


rule brain:
    input:
        lambda w: FILES.reference(w.subject, PLAN.target(w.subject)),
    output:
        **with_sidecar(FILES.subject + "regions"),
    log:
        LOG + "brain/{subject}.log",
    wildcard_constraints:
        subject=SCAN,
    resources:
        **NEEDS.of("brain"),
    params:
        settings=settings("brain"),
    script:
        "../scripts/brain.py"
