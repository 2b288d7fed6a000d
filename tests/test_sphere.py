"""The sphere as a domain, against SciPy's harmonics and exact solutions."""

import hypothesis
import jax
import numpy as np
import pytest
import xarray
from hypothesis import strategies
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre, sph_harm_y
from test_lowering import check_step

import uapjax as ux
from uapjax.spaces import (
    GaussianMeasure,
    Latitudes,
    Lp,
    Sobolev,
    SphericalHarmonics,
    fill_gaps,
    interpolate,
    restrict,
)

LAYOUTS = ("centred", "poles", "inner", "north-pole", "south-pole", "gaussian")
SPHERE = ux.Sphere(8, 16)
TILT = Rotation.from_rotvec([0.7, 0, 0]).as_matrix()


def harmonics(points, degrees):
    """SciPy's, in real form, at (latitude, longitude) points."""
    polar, azimuth = np.radians(90 - points[..., 0]), np.radians(points[..., 1] % 360)
    columns = []
    for degree in range(degrees):
        for order in range(-degree, degree + 1):
            y = (-1) ** order * sph_harm_y(degree, abs(order), polar, azimuth)
            columns.append((y.imag if order < 0 else y.real) * (2**0.5 if order else 1))
    return np.stack(columns, axis=-1)


def in_space(points):
    latitude, longitude = np.moveaxis(np.radians(points), -1, 0)
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], -1)


def tilted(sphere, samples=40, seed=0):
    """Quadratic functions of space, and the same turned over the poles."""
    rng = np.random.default_rng(seed)
    linear, square = rng.normal(size=(samples, 3)), rng.normal(size=(samples, 3, 3))

    def at(r):
        values = np.einsum("si,abi->sab", linear, r) + np.einsum("sij,abi,abj->sab", square, r, r)
        return values.astype("f4")

    return at(in_space(sphere.points)), at(in_space(sphere.points) @ TILT)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_transform_agrees_with_scipy_up_to_the_finest_degree(layout, rng, x64):
    sphere = ux.Sphere(9, 18, layout=layout, west=-170)
    basis = SphericalHarmonics(sphere.degrees)
    c = rng.normal(size=basis.shape)
    u = harmonics(sphere.points, basis.size) @ c
    both = jax.jit(lambda c, u: (basis.synthesise(c, sphere), basis.analyse(u, sphere)))(c, u)
    np.testing.assert_allclose(both[0], u, atol=1e-11)
    np.testing.assert_allclose(both[1], c, atol=1e-11)


def test_high_degrees_keep_float32_precision(rng):
    sphere, basis = ux.Sphere(97, 192, layout="poles"), SphericalHarmonics(96)
    c = rng.normal(size=basis.shape).astype("f4")
    found = jax.jit(lambda c: basis.analyse(basis.synthesise(c, sphere), sphere))(c)
    np.testing.assert_allclose(found, c, atol=2e-5)


@hypothesis.given(strategies.sampled_from(LAYOUTS), strategies.integers(20, 200))
def test_weights_are_areas_and_coordinates_name_their_layout(layout, size):
    sphere = ux.Sphere(size, 5, layout=layout)
    height = np.sin(np.radians(sphere.points[..., 0]))
    assert sphere.weights.min() > 0
    assert np.sum(sphere.weights * np.exp(height)) == pytest.approx(4 * np.pi * np.sinh(1), 1e-4)
    assert ux.Sphere.at(*(axis.points.astype("f4") for axis in sphere.axes)) == sphere
    assert ux.Grid(*sphere.axes) == sphere


@pytest.mark.parametrize("layout", ["centred", "poles", "gaussian"])
def test_interpolation_is_exact_over_the_poles_and_restriction_does_not_alias(layout, rng, x64):
    sphere, fine = ux.Sphere(7, 13, layout=layout), ux.Sphere(19, 36, layout="poles", west=5)
    c, points = rng.normal(size=36), np.array([[90.0, 10], [-89, -200], [3, 359]])
    u, v = (harmonics(own.points, 6) @ c for own in (sphere, fine))
    detail = harmonics(fine.points, 13)[..., -1]

    def moved(u, v):
        at_points = interpolate(u, sphere, points), SphericalHarmonics(6).synthesise(c, points)
        return interpolate(u, sphere, fine), restrict(v, fine, sphere), *at_points

    expected = v, u, *[harmonics(points, 6) @ c] * 2
    for found, truth in zip(jax.jit(moved)(u, v + detail), expected, strict=True):
        np.testing.assert_allclose(found, truth, atol=1e-10)


def test_norms_follow_area_and_the_surface_gradient(x64):
    sphere = ux.Sphere(13, 24, layout="poles")
    u = harmonics(sphere.points, 4)[..., [12, 13, 9]].sum(axis=-1)
    found = jax.jit(lambda u: (Lp()(u, sphere), Sobolev()(u, sphere)))(u)
    np.testing.assert_allclose(found, np.sqrt([3, 3 * (1 + 3 * 4)]))


def test_a_gaussian_measure_is_isotropic_with_its_deviation():
    measure = GaussianMeasure.matern(SphericalHarmonics(6), length=0.5, deviation=2)
    points = np.array([[90.0, 0], [0, 40], [-30, 200]])
    values, degree = harmonics(points, 6), np.arange(6)
    spectrum = (2 * degree + 1) * (3 / 0.5**2 + degree * (degree + 1)) ** -2.5
    cosines = in_space(points) @ in_space(points).T
    expected = 4 * eval_legendre(degree, cosines[..., None]) @ spectrum / spectrum.sum()
    np.testing.assert_allclose(values * np.asarray(measure.variances) @ values.T, expected, 1e-4)


def test_gaps_are_filled_between_latitudes():
    u = SPHERE.points[..., 0].astype("f4")
    holed = np.where(np.arange(8)[:, None] == 3, np.nan, u)
    np.testing.assert_allclose(fill_gaps(jax.numpy.asarray(holed), SPHERE), u, atol=1e-4)


def test_a_rotation_over_the_poles_is_learned_for_any_sphere(tmp_path):
    ux.save(tmp_path / "model.uap", ux.fit(ux.Pairs(*tilted(SPHERE), "sphere")).model)
    model, fine = ux.load(tmp_path / "model.uap"), ux.Sphere(17, 32, layout="poles", west=-180)
    x, y = tilted(fine, 3, seed=1)
    np.testing.assert_allclose(model.predict(x, grid=fine), y, atol=2e-3)
    with pytest.raises(ux.InputError, match="lives on a sphere"):
        model.predict(x, grid=ux.Grid(17, 32))
    with pytest.raises(ux.InputError, match="Cannot move a function"):
        model.predict(x, grid=fine, onto=ux.Grid(8, 16))


@pytest.mark.long
def test_the_network_is_saved_and_exported_for_a_finer_sphere(key, tmp_path):
    fine, hidden = ux.Sphere(16, 32), ux.Sphere(6, 12, layout="gaussian")
    data, options = ux.Pairs(*tilted(SPHERE), "sphere"), {"width": 5, "depth": 1, "hidden": hidden}
    model = jax.jit(lambda key: ux.models.spectral_operator(data, key=key, **options))(key)
    ux.save(tmp_path / "model.uap", model)
    x = tilted(fine, 2)[0]
    program = ux.interop.export(ux.load(tmp_path / "model.uap"), x[0])
    expected = model.predict(x, onto=fine)
    np.testing.assert_allclose(program.call(x), expected, atol=1e-5)


def test_a_filter_gives_turns_about_three_axes_and_slopes(rng, x64):
    c, degree, h = rng.normal(size=7), 3, 1e-5
    at = lambda points: harmonics(points, degree + 1)[..., -7:] @ c

    def after_turn(vector):
        x, y, z = np.moveaxis(
            in_space(SPHERE.points) @ Rotation.from_rotvec(vector).as_matrix(), 2, 0
        )
        return at(np.degrees(np.stack([np.arcsin(z), np.arctan2(y, x)], axis=-1)))

    x, y, z = ((after_turn(-step) - after_turn(step)) / (2 * h) for step in h * np.eye(3))
    step = np.array([h, 0])
    north = (at(SPHERE.points + step) - at(SPHERE.points - step)) / np.radians(2 * h)
    east = z / np.cos(np.radians(SPHERE.points[..., 0]))
    symbol, tilts = np.zeros((2, 2, 6, 6))
    tilts[0, :, 0] = tilts[1, :, 1] = symbol[1, :, 2] = (degree + 0.5) / 3**0.5
    symbol[0, :, 3] = degree
    A = ux.neurons.SphericalFilter(symbol, tilts, ux.neurons.Dense(np.eye(9)[[0, 1, 2, 3, 6]]))
    found = jax.jit(lambda u: A(u, SPHERE))(np.stack([at(SPHERE.points)] * 6, axis=-1))
    np.testing.assert_allclose(found, np.stack([x, y, z, east, north], axis=-1), atol=1e-6)


def test_transforms_keep_their_precision_on_accelerators(rng, key):
    data = ux.Pairs(*rng.normal(size=(2, 4, 23, 19)).astype("f4"), "sphere")
    options = {"width": 10, "depth": 1, "modes": 3, "hidden": ux.Sphere(13, 17), "key": key}
    model = jax.eval_shape(lambda: ux.models.spectral_operator(data, **options))
    check_step(model, data, [{23}, {19}, {13}, {17}])


def test_a_rossby_haurwitz_wave_travels_at_its_speed():
    sphere, spin, order, viscosity = ux.Sphere(8, 16), 0.68, 4, 1e-4
    latitude, longitude = np.moveaxis(np.radians(sphere.points), -1, 0)
    squares, t = (order + 1) * (order + 2), np.arange(3)[:, None, None]
    speed = (order * (order + 3) * spin - 4 * np.pi) / squares
    wave = np.cos(latitude) ** order * np.cos(order * (longitude - speed * t))
    decay = np.exp(-viscosity * (squares - 2) ** 2 * t)
    exact = spin * np.sin(latitude) * (2 - squares * decay * wave)
    found = ux.problems.solve_barotropic(exact[0], sphere, 3, 1.0, viscosity)
    np.testing.assert_allclose(found, exact, atol=1e-3)


@pytest.mark.long
def test_a_generated_flow_with_land_is_learned_and_rolled_out_on_a_finer_sphere(run):
    run("generate barotropic --samples 6 --resolution 8 --frames 3 --out flow.npz")
    found = ux.io.read_functions("flow.npz", trajectories=True)
    assert found.space.grid == SPHERE
    land = (SPHERE.points[..., 0] > 0) & (SPHERE.points[..., 1] < 90)
    x = np.where(land, np.nan, found.values)
    tiny = lambda data, key: ux.models.spectral_operator(data, key=key, width=4, depth=1)
    model = ux.dynamics.fit(x, tiny, grid="sphere", steps=2).model
    start = x[:2, 0].repeat(2, axis=1).repeat(2, axis=2)
    future = model.rollout(start, 2)
    np.testing.assert_array_equal(np.isnan(future[:, -1]), np.isnan(start))


@pytest.mark.long
def test_diffusion_samples_have_the_spectrum_of_the_data(key):
    x = tilted(SPHERE, 300)[0]
    model = ux.diffusion.fit(x, "bochner", grid="sphere", steps=1).model
    fine = ux.Sphere(12, 24)
    samples = np.asarray(model.sample(key, 300, onto=fine))
    degrees, energy = ux.diffusion.radial_spectrum(samples, model.space)
    truth = np.square(np.einsum("sab,abk->sk", x * SPHERE.weights, harmonics(SPHERE.points, 3)))
    assert degrees.tolist() == list(range(12))
    np.testing.assert_allclose(energy[:3], np.add.reduceat(truth.mean(axis=0), [0, 1, 4]), 0.3)
    assert energy[3:].sum() < 1e-4 * energy.sum()


def write_netcdf(path, sphere, latitudes=None, flipped=False, order=("lat", "lon")):
    rows, columns = (axis.points for axis in sphere.axes)
    coordinates = {"lat": rows if latitudes is None else latitudes, "lon": columns}
    arrays = zip("xy", tilted(sphere), strict=True)
    data = xarray.Dataset({n: (("sample", "lat", "lon"), u) for n, u in arrays}, coordinates)
    data = data.isel(lat=slice(None, None, -1 if flipped else 1)).transpose("sample", *order)
    data.to_netcdf(path, engine="h5netcdf")
    return data


@pytest.mark.long
def test_netcdf_latitudes_run_either_way_and_predictions_are_written_as_in_training(run):
    trained = ux.Sphere(8, 16, layout="gaussian")
    write_netcdf("train.nc", trained, flipped=True, order=("lon", "lat"))
    truth = write_netcdf("test.nc", ux.Sphere(13, 24, layout="poles", west=-180))
    assert "--grid sphere" in run("inspect train.nc")
    assert "8×16 sphere (gaussian)" in run("fit train.nc --grid sphere --out m.uap --plot p.png")
    run("predict m.uap test.nc --out found.nc")
    found = xarray.load_dataset("found.nc", engine="h5netcdf").y
    assert found.dims == ("sample", "lon", "lat") and found.lat[0] == -90
    xarray.testing.assert_allclose(
        found.sortby("lat", False).transpose(*truth.dims), truth.y, 0, 2e-3
    )


def test_what_is_not_a_whole_sphere_is_refused(run):
    write_netcdf("tropics.nc", SPHERE, latitudes=np.linspace(30, -30, 8))
    assert "fit no rule" in run("fit tropics.nc --grid sphere --out m.uap", 1)
    write_netcdf("named.nc", SPHERE, latitudes=list("abcdefgh"))
    assert "sphere" not in run("inspect named.nc")
    with pytest.raises(ux.InputError, match="not repeat the first"):
        ux.Sphere.at(Latitudes(8).points, np.linspace(0, 360, 16))
    with pytest.raises(ux.InputError, match="channels or levels"):
        ux.Pairs(*np.ones((2, 4, 3, 8, 16)), "sphere")
    with pytest.raises(ux.InputError, match="Unknown layout of latitudes"):
        ux.Pairs(*tilted(SPHERE), "sphere:even")


def test_the_laplacian_is_that_of_the_surface_and_flat_methods_are_refused(rng, key):
    from uapjax import physics

    u, c = harmonics(SPHERE.points, 3), rng.normal(size=(4, 9))
    squares = np.repeat([0, 2, 6], [1, 3, 5])
    np.testing.assert_allclose(physics.laplacian(u, SPHERE), -squares * u, atol=1e-3)
    data = ux.Pairs(np.tensordot(c * squares, u, (1, 2)), np.tensordot(c, u, (1, 2)), "sphere")
    poisson = lambda f, u, grid: physics.laplacian(u, grid) + f
    np.testing.assert_allclose(physics.Residual.of(poisson, data).values, 0, atol=1e-3)
    stencil = ux.neurons.Stencil.random([[0], [0]], 9, 1, key=key)
    refusals = {
        "not on the sphere": lambda: physics.fit(poisson, data.x, grid="sphere"),
        "axis with ends": lambda: physics.Residual.of(poisson, data, physics.Dirichlet()),
        "the sphere alone": lambda: physics.laplacian(data.y, ux.Grid(4, *SPHERE.axes)),
        "flat grid": lambda: stencil(jax.numpy.asarray(u), SPHERE),
    }
    for message, call in refusals.items():
        with pytest.raises(ux.InputError, match=message):
            call()


def test_invert_changes_a_field_smoothly_between_its_readings():
    x = np.random.default_rng(0).normal(size=(400, 64)) @ harmonics(SPHERE.points, 8).mT
    x = np.float32(x.swapaxes(0, 1))
    model = ux.fit(ux.Pairs(x, x, "sphere"), "linear").model
    seen = np.where(np.arange(8)[:, None] % 2, np.ones(SPHERE.shape), np.nan)
    np.testing.assert_allclose(ux.physics.invert(model, seen, noise=0.02).x[1:], 1, atol=0.2)
