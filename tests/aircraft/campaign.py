"""Made-up flight files."""

import numpy as np

FCDP_EDGES_UM = [3, 4.5, 6, 8, 10, 12, 14, 16, 18, 21, 24, 27, 30, 33, 36, 39, 42, 46, 50]


def icartt_lines(
    time,
    columns,
    *,
    date="20200214",
    time_name="Time_Start",
    flags=(-9999, -8888, -7777),
    scales=None,
    special=(),
    comments=(),
    delimiter=", ",
    interval=1,
):
    """``columns`` maps a name to (units, values). NaN is written as the missing flag."""
    missing, lower, upper = flags
    normal = [*comments, f"ULOD_FLAG: {upper}", f"LLOD_FLAG: {lower}", "LLOD_VALUE: 5"]
    normal.append(delimiter.join([time_name, *columns]))
    header = [
        *("Investigator", "Organisation", "Instrument", "Mission", delimiter.join("11")),
        delimiter.join([date[:4], date[4:6], date[6:], "2021", "01", "01"]),
        str(interval),
        delimiter.join([time_name, "seconds"]),
        str(len(columns)),
        delimiter.join(map(str, scales or [1] * len(columns))),
        delimiter.join([str(missing)] * len(columns)),
        *(delimiter.join([name, units]) for name, (units, _) in columns.items()),
        *(str(len(special)), *special, str(len(normal)), *normal),
    ]
    table = np.column_stack([time, *(values for _, values in columns.values())])
    table = np.where(np.isnan(table), missing, table)
    rows = [delimiter.join(f"{value:.12g}" for value in row) for row in table.tolist()]
    return [f"{len(header) + 1}{delimiter}1001", *header, *rows]


def write_icartt(path, time, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(icartt_lines(time, columns, **options)) + "\n")
    return path


def write_activate(folder, seconds=1200, seed=0):
    """Three flights, a file an instrument. Returns {date: truth}, each with a row a second.

    Each flight has a stretch of clean air and passes through several clouds.
    """
    rng = np.random.default_rng(seed)
    dates = ("20200214", "20200215", "20200217")
    return {date: _write_flight(folder, date, seconds, rng) for date in dates}


def _write_flight(folder, date, seconds, rng):
    def noise(size=1.0):
        return size * rng.normal(size=seconds)

    step = np.arange(seconds)
    time, phase = 86_000 + step, step / seconds  # across midnight
    clean = (phase > 0.3) & (phase < 0.45)
    cloud = ~clean & (step % 100 < 12)
    height = 0.5 + 0.5 * np.sin(2 * np.pi * (5.3 * phase + rng.random()))
    plume = np.sin(2 * np.pi * (8.1 * phase + rng.random()))
    updraft = noise(0.5) + cloud
    supersaturation = np.where(step % 50 < 40, rng.choice([0.3, 0.4, 0.5], seconds), 0.7)
    ozone = np.where(clean, 22, 48 + 5 * plume) + noise()
    ozone[100:110], ozone[200:205] = np.nan, -8888
    ccn = np.where(clean, 90, 600) * np.exp(0.4 * plume + noise(0.1))

    def write(instrument, columns, when=time, revision="R0", suffix="ict", **options):
        name = f"ACTIVATE-{instrument}_HU25_{date}_{revision}.{suffix}"
        write_icartt(folder / name, when, columns, date=date, **options)

    summary = {
        "Pressure_Altitude": ("ft", 500 + 6000 * height + noise(20)),
        "Static_Air_Temp": ("Celsius", 12 - 12 * height + 4 * clean + noise(0.4)),
    }
    write("Summary", summary, time + 0.5, time_name="Time_mid")
    gusts = np.tile([0.3, -0.3], 10 * seconds)
    fast = time[0] + np.arange(20 * seconds) / 20
    write("WINDS", {"w_ms-1": ("m/s", np.repeat(updraft, 20) + gusts)}, fast, interval=0.05)
    humidity = np.where(cloud, 100, 55 + 25 * height) + noise(2)
    write("DLH-H2O", {"RHw_DLH": ("percent", humidity)}, flags=(-999999, -888888, -777777))
    co = np.where(clean, 0.075, 0.14 + 0.015 * plume) + noise(0.003)
    write("TraceGas-CO", {"CO_ppm": ("ppm", co * 0)}, revision="RA")
    write("TraceGas-CO", {"CO_ppm": ("ppm", co)}, revision="R1")
    write("TRACEGAS-O3", {"O3_ppbv": ("ppbv", ozone)}, suffix="ICT")
    write("LARGE-CCN", {"N_CCN_stdPT": ("#/cm3", ccn), "CCN_SS": ("%", supersaturation)})
    write("2DS-H-Arm", {"LWC_2DS": ("kg/m^3", cloud * 1e-4 * np.exp(noise(0.5)))})
    droplets = {
        "N_FCDP": ("#/m^3", np.where(cloud, 2e8 + 5e7 * updraft, 1e5) * np.exp(noise(0.1))),
        "ED_FCDP": ("um", np.where(cloud, 14 + 8 * height, 4) + noise(0.3)),
    }
    write("FCDP", droplets)
    legs = {"Time_Stop": ("s", time[[59, -61, -1]]), "LegIndex": ("none", [10100, 10203, 10300])}
    write("LegFlags", legs, time[[0, 60, -60]], interval=0)

    kept = (step >= 60) & (step < seconds - 60) & (supersaturation < 0.6) & (ozone > 0)
    truth = {"time_s": time, "clean": clean, "cloud": cloud, "updraft": updraft, "CO": co}
    truth["effective_radius"] = droplets["ED_FCDP"][1] / 2
    return {name: values[kept] for name, values in truth.items()}
