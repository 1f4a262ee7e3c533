"""Result tables and their manifests: writing, reading, checking and releasing."""
