# Measured scans: counts and corrections, frames, the MR and the brain.
# Users' files are settings with a fingerprint, and not inputs: Snakemake would read {x} and <x> in their names.


def scan_settings(script, w, **values):
    scan, measured = PLAN.scans[w.subject], PLAN.config.measured
    options = {
        "listmode": scan.listmode,
        "norm": scan.norm,
        "mu": scan.mu,
        "weight_kg": scan.weight_kg,
        "orientation": scan.orientation,
        "voxel_mm": measured.voxel_mm,
        "scatter": measured.scatter,
        "trust_mu": measured.trust_mu,
        "calibration": measured.calibration_factor,
    }
    return settings(script, files=scan.files_fingerprint, options=options, **values)


def histogram_settings(w):
    scan = PLAN.scans[w.subject]
    return scan_settings("histogram", w, window_s=[scan.start_s, scan.stop_s], draw=PLAN.draw(w.subject, w.level))


rule histogram:
    output:
        COUNTS,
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
            expand(COUNTS, realisation=batch.realisations, allow_missing=True),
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


rule frames:
    output:
        **with_sidecar(IMAGE),
    log:
        LOG + "frames/{subject}/{level}/{realisation}/{label}.log",
    wildcard_constraints:
        level=FRAMES,
        label=one_of(PLAN.reconstructions),
    threads: NEEDS.threads("frames")
    resources:
        **NEEDS.of("frames"),
    params:
        settings=lambda w: scan_settings(
            "frames",
            w,
            frames_s=PLAN.scans[w.subject].frames,
            realign_to=PLAN.config.measured.realign_to,
            method=PLAN.reconstructions[w.label].spec,
        ),
    script:
        "../scripts/frames.py"


rule sum_frames:
    input:
        lambda w: image(w.subject, FRAMES, 1, w.label),
    output:
        **with_sidecar(IMAGE),
    log:
        LOG + "sum_frames/{subject}/{level}/{realisation}/{label}.log",
    wildcard_constraints:
        level=REALIGNED,
        label=one_of(PLAN.reconstructions),
    resources:
        **NEEDS.of("sum_frames"),
    params:
        settings=settings("sum_frames"),
    script:
        "../scripts/sum_frames.py"


rule register:
    input:
        pet=lambda w: image(w.subject, REALIGNED if REALIGNED in PLAN.whole_levels(w.subject) else FULL, 1, "plain"),
    output:
        **with_sidecar(SUBJECT + "mr"),
        overlay=report(SUBJECT + "mr.png", caption="../report/overlay.rst", category="Registration"),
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
        lambda w: reference_image(w.subject, PLAN.target(w.subject)),
    output:
        **with_sidecar(SUBJECT + "regions"),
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
