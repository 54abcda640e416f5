# What applications ask for on behalf of an honest user.
[DEFAULT]
# A program that syncs files asks for any name that its user has, and for many that are gone.
sync_methods = PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT PUT DELETE
sync_paths = /remote.php/* /*/remote.php/* /public.php/* /dav/* /webdav/* /seafdav/*
# Pictures that an application serves without an ending such as .jpg.
thumbnails = [/_.-](thumbs?|thumbnails?|previews?|avatars?|tiles?|resized?)([/_.-]|$)
