# Included by jail.conf.
