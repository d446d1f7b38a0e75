"""The default sampler, its surrogate and its neighbourhoods."""
