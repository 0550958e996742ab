"""Each filter and each permission, driven through the admin, the API and the commands."""
