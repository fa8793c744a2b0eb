# Tuning filters, training networks, and denoising.


rule split:
    input:
        FILES.counts,
    output:
        [FILES.counts.replace("{level}", "{level}" + half) for half in HALVES],
    log:
        LOG + "split/{subject}/{level}/{realisation}.log",
    resources:
        **NEEDS.of("simulate"),
    params:
        settings=lambda w: settings("split", seed=PLAN.seed("split", w.subject, w.level, w.realisation)),
    script:
        "../scripts/split.py"


rule train:
    input:
        lambda w: FILES.named_in(MAKING.examples(**w)),
    output:
        FILES.model,
    log:
        LOG + "train/{level}/{label}{variant}.log",
    wildcard_constraints:
        label=one_of(label for label, method in PLAN.methods.items() if method.validates),
    threads: NEEDS.threads("train")
    resources:
        **NEEDS.of("train"),
    params:
        settings=lambda w: settings(
            "fit",
            method=PLAN.compared[w.label].spec,
            files=PLAN.model_fingerprints[w.label] if PLAN.compared[w.label].spec.get("weights") != "new" else "",
            seed=PLAN.seed("fit", w.level, w.label, w.variant),
            **MAKING.examples(**w),
        ),
    script:
        "../scripts/fit.py"


use rule train as tune with:
    log:
        LOG + "tune/{level}/{label}{variant}.log",
    wildcard_constraints:
        label=one_of(label for label, method in PLAN.methods.items() if not method.validates),
    threads: NEEDS.threads("tune")
    resources:
        **NEEDS.of("tune"),


rule denoise:
    input:
        unpack(lambda w: MAKING.inputs(**w)),
    output:
        **with_sidecar(FILES.own_image),
    log:
        LOG + "denoise" + IMAGE_LOG,
    wildcard_constraints:
        label=one_of(PLAN.labels_of(Denoiser, PLAN.compared)),
    threads: NEEDS.threads("denoise")
    resources:
        **NEEDS.of("denoise"),
    params:
        settings=lambda w: settings("denoise", **MAKING.method(w.label)),
    script:
        "../scripts/denoise.py"


use rule denoise as uncertainty with:
    output:
        **with_sidecar(FILES.own_image + ".uncertainty"),
    log:
        LOG + "uncertainty" + IMAGE_LOG,
