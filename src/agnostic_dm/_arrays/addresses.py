"""Places as plain text, for a pickle of a model whose arrays cannot say where they belong.

dpnp's arrays cannot be pickled, and a model for JAX holds another library's.
"""

from .place import Array, Place

Address = tuple[str, str]  # the library and its device


def address_of(place: Place) -> Address | None:
    if place.library == "dpnp":
        return "dpnp", place.device.sycl_device.filter_string
    if place.library == "jax.numpy":
        return "jax", f"{place.device.platform}:{place.device.id}"
    return None


def array_at(address: Address) -> Array:
    library, device = address
    try:
        return _dpnp_array_on(device) if library == "dpnp" else _jax_array_on(device)
    except (ImportError, RuntimeError, KeyError) as error:
        raise ValueError(
            f"This model was pickled on {library} ({device}), which is not available here. "
            'Pickle model.to("numpy") instead, or use adm.save.'
        ) from error


def _dpnp_array_on(device: str) -> Array:
    import dpctl
    import dpnp

    try:
        return dpnp.empty(0, device=dpctl.SyclDevice(device))
    except dpctl.SyclDeviceCreationError as error:
        raise KeyError(device) from error


def _jax_array_on(device: str) -> Array:
    import jax

    platform, number = device.split(":")
    devices = {found.id: found for found in jax.local_devices(backend=platform)}
    return jax.numpy.empty(0, device=devices[int(number)])
